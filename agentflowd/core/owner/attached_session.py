"""The owner works on a parked task, in its agent's session. That work is proven like any other."""

from agentflowd.core.common import Refusal
from agentflowd.core.flow import phases, requests
from agentflowd.core.launch import finished_launch
from agentflowd.core.model import Events, Reason, Root, Task, Work
from agentflowd.core.model.events.tasks import ClaimConfirmed, ClaimIntended, TaskReleased, WorkKept
from agentflowd.core.model.records import Report
from agentflowd.core.model.stages import Waiting


def check_parked(root: Root, task: Task) -> None:
    if root.phase in phases.OVER:
        raise Refusal("finished", f"{root.id} is {root.phase}, so no task of it takes a session.")
    if not root.index.has_worker(task) or task.spec.task_class == "review":
        raise Refusal("no-worker", f"No agent writes for {task.id}, so it has no session.")
    if not task.request or root.live_launches(task):
        raise Refusal(
            "not-parked",
            f"{task.id} has no running launch to show, and is not parked. `agentflowctl why "
            f"{task.id}` says where it stands, and `cancel {task.id}` parks it with its work.",
        )
    if root.unmet_needs(task):
        raise Refusal("not-ready", f"{task.id} still waits for other tasks.")


def keep(root: Root, task: Task, generation: int, work: Work) -> Events:
    """The session's work becomes the task's. The task stays parked."""
    _check_unmoved(root, task, generation)
    if not isinstance(task.stage, Waiting):
        # Its request is about work that passed its checks: an assent must not let this through.
        yield from requests.unpark(task)
        yield TaskReleased(task=task.id)
        message = "You changed its work in an attached session, and have not handed that in."
        yield from requests.park(root, task, Reason.CANCELLED, message)
    yield WorkKept(task=task.id, work=work)


def check_not_empty(task: Task, diff: finished_launch.Diff) -> None:
    if not task.work or finished_launch.is_empty(task, diff):
        raise Refusal("empty-diff", "No file is changed.")


def check_seen(task: Task, commit: str) -> None:
    if not task.work or task.work.commit != commit:
        raise Refusal("other-work", f"The work of {task.id} has changed since you saw it.")


def check_fit(root: Root, task: Task, generation: int, diff: finished_launch.Diff) -> None:
    _check_unmoved(root, task, generation)
    check_seen(task, diff.work.commit)
    if fault := finished_launch.diff_fault(root, task, diff):
        raise Refusal(*fault)


def hand_in(root: Root, task: Task, generation: int, diff: finished_launch.Diff, by: str) -> Events:
    """The graph has confirmed the claim of the task's next actor. No launch is spent."""
    check_fit(root, task, generation, diff)
    actor = root.next_actor(task)
    yield from requests.unpark(task)
    yield TaskReleased(task=task.id)
    yield ClaimIntended(task=task.id, generation=generation + 1, actor=actor, launch=None)
    yield ClaimConfirmed(task=task.id)
    report = Report(summary=f"Handed in by {by}, from an attached session.")
    yield from finished_launch.submit(root, task, diff, report)


def _check_unmoved(root: Root, task: Task, generation: int) -> None:
    if task.generation != generation or not task.request:
        raise Refusal("moved-on", f"{task.id} has moved on since the session began.")
    check_parked(root, task)
