"""The owner's changes of course: cancelling, skipping, rejecting and reopening tasks."""

from agentflowd.core import attempts, chores, graph, lifecycle, requests, rows
from agentflowd.core.base import Refusal
from agentflowd.core.events import Events
from agentflowd.core.events.proof import RowsReset
from agentflowd.core.events.tasks import (
    Guided,
    TaskDropped,
    TaskReleased,
    TaskReopened,
)
from agentflowd.core.records import Decision
from agentflowd.core.stages import is_finished, is_under_way
from agentflowd.core.state import Root, Task


def cancel_task(root: Root, task: Task) -> Events:
    if is_finished(task.stage):
        raise Refusal("closed", f"{task.id} is closed; `agentflowctl reject` takes landed work out")
    yield from _interrupt(root, task)
    yield TaskReleased(task=task.id)
    yield from requests.park(root, task, "cancelled", "You cancelled this task. Its work is kept.")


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
    yield from requests.close_for(root, "stuck")


def reject(
    root: Root, task: Task, decision: Decision, *, redo: bool, with_dependants: bool = False
) -> Events:
    lifecycle.refuse_if_cancelled(root)
    if task.chore or not root.index.has_worker(task) or not _has_delivered(task):
        raise Refusal("not-landed", f"{task.id} has landed no work of its own; cancel or skip it")
    doomed = [task, *(landed_dependants(root, task) if with_dependants else ())]
    halted = {
        later.id: later
        for each in doomed
        for later in held_up_by(root, each)
        if is_under_way(later.stage)
    }
    attempts.refuse_while_landing(root, *halted, *(each.id for each in doomed))
    yield from lifecycle.make_room(root)
    for each in halted.values():
        yield from _interrupt(root, each)
        yield TaskReleased(task=each.id)
    yield from chores.withdraw(root, doomed)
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


def reopen(root: Root, task: Task, feedback: str) -> Events:
    yield from forget_proof(root, task)
    yield from reopen_groupings(root, task)
    yield TaskReopened(task=task.id, feedback=feedback)


def reopen_groupings(root: Root, task: Task) -> Events:
    """A grouping is done only while its members are: what needs it must wait again."""
    for grouping in reversed(_groupings_of(root, task)):
        if grouping.result == "passed":
            yield from forget_proof(root, grouping)
            yield TaskReopened(task=grouping.id)


def forget_proof(root: Root, task: Task) -> Events:
    keys = (row.key for row in rows.of_task(root, task))
    if known := [key for key in keys if key in root.evidence or key in root.waivers]:
        yield RowsReset(rows=tuple(known))


def dependants(root: Root, task: Task) -> list[Task]:
    later = (root.tasks[name] for name in graph.reachable(root.index.dependants, task.id))
    return [each for each in later if not root.index.is_grouping(each)]


def open_dependants(root: Root, task: Task) -> list[Task]:
    return list(filter(_is_open, dependants(root, task)))


def landed_dependants(root: Root, task: Task) -> list[Task]:
    later = filter(root.index.has_worker, dependants(root, task))
    return list(filter(_has_delivered, later))


def held_up_by(root: Root, task: Task) -> list[Task]:
    """The open tasks that need this one, or a grouping of it."""
    needed = (task, *_groupings_of(root, task))
    names = dict.fromkeys(name for each in needed for name in root.index.dependants[each.id])
    later = (root.tasks[name] for name in names)
    return [each for each in later if _is_open(each) and not root.index.is_grouping(each)]


def open_members(root: Root, task: Task) -> list[Task]:
    """All that a grouping still stands for, the deepest first."""
    members = [task] if root.index.is_grouping(task) else []
    for member in members:
        members += (root.tasks[name] for name in root.index.children.get(member.id, ()))
    return list(filter(_is_open, reversed(members[1:])))


def _groupings_of(root: Root, task: Task) -> list[Task]:
    parent = root.tasks.get(task.spec.parent or "")
    above = []
    while parent and root.index.is_grouping(parent):
        above.append(parent)
        parent = root.tasks.get(parent.spec.parent or "")
    return above


def _is_open(task: Task) -> bool:
    return task.result != "passed" and not task.decision


def _has_delivered(task: Task) -> bool:
    return bool(task.landed) or (task.result == "passed" and not task.decision)


def _interrupt(root: Root, task: Task) -> Events:
    attempts.refuse_while_landing(root, task.id)
    yield from requests.close_about(root, task)
    yield from attempts.stop(root, task)
