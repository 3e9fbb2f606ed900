"""The owner's changes of course: cancelling, skipping, rejecting and reopening tasks."""

from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts, phases, requests
from agentflowd.core.flow.relatives import (
    has_delivered,
    held_up_by,
    landed_dependants,
    open_dependants,
    open_members,
)
from agentflowd.core.model import Decision, Events, Reason, Root, Task
from agentflowd.core.model.events.tasks import Guided, TaskDropped, TaskReleased
from agentflowd.core.model.stages import is_finished, is_under_way
from agentflowd.core.proof.reopening import forget_proof, reopen, reopen_groupings
from agentflowd.core.staging import syncs_and_reverts


def cancel_task(root: Root, task: Task) -> Events:
    if is_finished(task.stage):
        raise Refusal("closed", f"{task.id} is closed; `agentflowctl reject` takes landed work out")
    yield from _interrupt(root, task)
    yield TaskReleased(task=task.id)
    yield from requests.park(
        root, task, Reason.CANCELLED, "You cancelled this task. Its work is kept."
    )


def skip(root: Root, task: Task, decision: Decision, *, with_dependants: bool = False) -> Events:
    if not decision.reason.strip():
        raise Refusal("no-decision", "say why the task is skipped, with --reason")
    if task.disposition not in (None, "rejected"):
        raise Refusal("closed", f"{task.id} is {task.disposition} already")
    if task.result == "passed" and not task.disposition:
        raise Refusal("closed", f"{task.id} is done; `agentflowctl reject` takes landed work out")
    if task.chore and task.chore.kind == "revert":
        raise Refusal(
            "needed",
            f"without {task.id}, rejected work would stay on {root.branch}: reject what was built "
            f"on that work too, or guide the agent with `agentflowctl retry {task.id} --note`",
        )
    doomed = [*open_members(root, task), task]
    if with_dependants:
        doomed += open_dependants(root, task)
    attempts.refuse_while_landing(root, *(each.id for each in doomed))
    for each in doomed:
        yield from _interrupt(root, each)
        yield TaskDropped(task=each.id, disposition="skipped", decision=decision)
    yield from requests.close_for(root, Reason.STUCK)


def reject(
    root: Root, task: Task, decision: Decision, *, redo: bool, with_dependants: bool = False
) -> Events:
    phases.refuse_if_cancelled(root)
    if task.chore or not root.index.has_worker(task) or not has_delivered(task):
        raise Refusal("not-landed", f"{task.id} has landed no work of its own; cancel or skip it")
    doomed = [task, *(landed_dependants(root, task) if with_dependants else ())]
    halted = {
        later.id: later
        for each in doomed
        for later in held_up_by(root, each)
        if is_under_way(later.stage)
    }
    attempts.refuse_while_landing(root, *halted, *(each.id for each in doomed))
    yield from phases.make_room(root)
    for each in halted.values():
        yield from _interrupt(root, each)
        yield TaskReleased(task=each.id)
    yield from syncs_and_reverts.withdraw(root, doomed)
    for each in doomed:
        yield from _interrupt(root, each)
        if not redo:
            yield from forget_proof(root, each)
            yield from reopen_groupings(root, each)
            yield TaskDropped(task=each.id, disposition="rejected", decision=decision)
        elif each is task:
            yield from reopen(root, each, "The owner rejected the earlier work on this task.")
            yield Guided(task=each.id, text=decision.reason)
        else:
            yield from reopen(root, each, f"{task.id} was redone, so this task starts over too.")


def _interrupt(root: Root, task: Task) -> Events:
    attempts.refuse_while_landing(root, task.id)
    yield from requests.close_about(root, task)
    yield from attempts.stop(root, task)
