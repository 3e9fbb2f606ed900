"""Ending a task's attempt: stopping its launches, or sending it back to its writer."""

from agentflowd.core.common import Refusal
from agentflowd.core.flow import requests
from agentflowd.core.model import Decision, Events, Launch, Reason, Root, Task
from agentflowd.core.model.events.launches import LaunchEnded, LaunchStopping
from agentflowd.core.model.events.root import RequestClosed
from agentflowd.core.model.events.tasks import (
    ApproachDecided,
    ApproachFailed,
    SentBack,
    Setback,
    TaskReleased,
)
from agentflowd.core.model.stages import Claiming, Running


def holds_claim(root: Root, launch: Launch) -> bool:
    task = root.tasks[launch.task]
    return launch.generation == task.generation and launch.continuity == root.continuity


def stop(root: Root, task: Task) -> Events:
    """End the task's launches. What a writer has done so far is kept when it is collected."""
    for launch in root.live_launches(task):
        if launch.stage == "reserved":
            yield LaunchEnded(launch=launch.id, outcome="unstarted")
        elif not launch.stopping:
            yield LaunchStopping(launch=launch.id)
    if isinstance(task.stage, Claiming | Running):
        yield TaskReleased(task=task.id)


def block(root: Root, task: Task, reason: Reason, message: str) -> Events:
    yield from stop(root, task)
    yield from requests.park(root, task, reason, message)


def stop_all(root: Root) -> Events:
    for name in dict.fromkeys(launch.task for launch in root.index.live.values()):
        yield from stop(root, root.tasks[name])


def unsaved(root: Root) -> list[Launch]:
    """The launches that were told to stop, and whose work is not yet on a ref."""
    return [launch for launch in root.index.live.values() if launch.stopping]


def is_saving(root: Root) -> bool:
    return not all(is_stuck(root, launch) for launch in unsaved(root))


def is_stuck(root: Root, launch: Launch) -> bool:
    """Its runner refused to go on with it, and the owner is being asked."""
    return f"launch:{launch.id}" in root.topics


def refuse_while_landing(root: Root, *tasks: str) -> None:
    if any(map(root.is_landing, tasks)):
        raise Refusal("landing", "that work is landing at this moment: try again")


def send_back(
    root: Root, task: Task, setback: Setback, feedback: str, *, fails_approach: bool = True
) -> Events:
    yield SentBack(task=task.id, setback=setback, feedback=feedback, fails_approach=fails_approach)
    yield from guard_approach(root, task)


def is_exhausted(root: Root, approach: str) -> bool:
    return root.failures.get(approach, 0) >= root.policy.limits.same_approach_failures


def guard_approach(root: Root, task: Task) -> Events:
    if is_exhausted(root, task.approach):
        what = f"The approach {task.spec.approach!r}" if task.spec.approach else "This task"
        last = f" The last failure:\n\n{task.feedback}" if task.feedback else ""
        message = f"{what} has failed {root.failures[task.approach]} times.{last}"
        yield from requests.park(root, task, Reason.SAME_APPROACH_LIMIT, message)


def decide_approach(root: Root, approach: str, decision: Decision) -> Events:
    yield ApproachDecided(approach=approach, decision=decision)
    for request in list(root.requests.values()):
        exhausted = request.reason is Reason.SAME_APPROACH_LIMIT and request.task
        if exhausted and root.tasks[exhausted].approach == approach:
            yield RequestClosed(id=request.id)


def record_approach(root: Root, name: str, decision: Decision | None) -> Events:
    """The owner's record on an approach, or on a task's own: a failure, or else a decision."""
    known = {task.approach for task in root.tasks.values()}
    approach = name if name in known else root.task(name).approach
    if decision:
        yield from decide_approach(root, approach, decision)
    else:
        yield ApproachFailed(approach=approach)
