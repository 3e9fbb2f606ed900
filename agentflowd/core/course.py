"""The owner's changes of course: cancelling, skipping and rejecting tasks, and syncing."""

from collections.abc import Sequence

from agentflowd.core import attempts, graph, lifecycle, requests, rows
from agentflowd.core.base import Refusal
from agentflowd.core.events import Events
from agentflowd.core.events.proof import RowsReset
from agentflowd.core.events.root import Paused
from agentflowd.core.events.tasks import (
    Guided,
    SentBack,
    TaskAdded,
    TaskDropped,
    TaskQueued,
    TaskReleased,
    TaskReopened,
    WorkKept,
    WorkWithdrawn,
)
from agentflowd.core.plan import TaskSpec
from agentflowd.core.records import Chore, Decision, Work
from agentflowd.core.stages import is_closed, is_finished, is_under_way
from agentflowd.core.state import Phase, Root, Task
from agentflowd.core.text import plain, some

_CHORES = {
    "sync": "Resolve each conflict so that the intent of both sides holds, and mend what the merge "
    "broke.",
    "revert": "Resolve each conflict and mend what the revert broke, so that later work stays and "
    "none of the reverted work comes back.",
}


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
    _refuse_if_cancelled(root)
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
    yield from _make_room(root)
    for each in halted.values():
        yield from _interrupt(root, each)
        yield TaskReleased(task=each.id)
    yield from withdraw(root, doomed)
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


def withdraw(root: Root, tasks: Sequence[Task]) -> Events:
    """Revert what these tasks landed, newest first. They cannot start again before that."""
    earlier: tuple[str, ...] = ()
    for task in sorted(tasks, key=lambda task: root.index.path_length[task.id]):
        for commit in reversed(task.landed):
            title = f"Revert {task.id} ({commit[:12]}): {task.spec.label}"
            spec = _chore_spec(root, "revert", title, earlier)
            chore = Chore(kind="revert", source=commit)
            yield TaskAdded(task=spec.id, spec=spec, chore=chore, before=(task.id,))
            earlier = (spec.id,)
        yield WorkWithdrawn(task=task.id)


def sync(root: Root, target: str, commit: str) -> Events:
    """Merge the target branch into staging, unless that is already under way."""
    _refuse_if_cancelled(root)
    if root.phase is Phase.LANDED:
        raise Refusal("landed", f"{root.id} has landed: there is nothing left to keep in step")
    chore = Chore(kind="merge", source=commit)
    if not any(t.chore == chore and not is_closed(t.stage) for t in root.tasks.values()):
        yield from _make_room(root)
        spec = _chore_spec(root, "sync", f"Merge {target} into {root.branch}")
        yield TaskAdded(task=spec.id, spec=spec, chore=chore)


def open_chores(root: Root, kind: str) -> list[Task]:
    chores = (task for task in root.tasks.values() if task.chore and task.chore.kind == kind)
    return [task for task in chores if not is_closed(task.stage)]


def drafted(root: Root, task: Task, work: Work, conflicts: Sequence[str]) -> Events:
    yield WorkKept(task=task.id, work=work)
    if conflicts:
        feedback = f"Git left conflicts in {plain(some(conflicts, 50))}."
        yield SentBack(
            task=task.id, setback="merge-conflict", feedback=feedback, fails_approach=False
        )
    else:
        yield TaskQueued(task=task.id)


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


def _refuse_if_cancelled(root: Root) -> None:
    if root.phase is Phase.CANCELLED:
        raise Refusal("cancelled", f"{root.id} is cancelled: `agentflowctl resume` it first")


def _interrupt(root: Root, task: Task) -> Events:
    attempts.refuse_while_landing(root, task.id)
    yield from requests.close_about(root, task)
    yield from attempts.stop(root, task)


def _make_room(root: Root) -> Events:
    """Let the daemon's own work move, without starting a plan that the owner has not started."""
    yield from lifecycle.reopen(root)
    yield from requests.close_for(root, "final-check", "evidence-needed")
    if root.phase is Phase.APPROVED:
        yield Paused()


def _chore_spec(root: Root, kind: str, title: str, needs: tuple[str, ...] = ()) -> TaskSpec:
    number = 1
    while f"{kind}-{number}" in root.tasks:
        number += 1
    coders = [name for name, route in root.policy.routes.items() if "coding" in route.roles]
    return TaskSpec(
        id=f"{kind}-{number}",
        title=title,
        prompt=f"{title}. Git has done what it could, and the result is in your worktree. "
        f"{_CHORES[kind]} A conflict in a file that one side deleted, or in a binary file, has no "
        "markers. Change nothing else.",
        needs=needs,
        route="coding" if "coding" in coders or not coders else coders[0],
        priority=1_000_000,
    )
