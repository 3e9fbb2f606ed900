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
from agentflowd.core.stages import Closing, Done, Dropped, is_closed
from agentflowd.core.state import Phase, Root, Task
from agentflowd.core.text import plain, some


def cancel_task(root: Root, task: Task) -> Events:
    if is_closed(task.stage) or isinstance(task.stage, Closing):
        raise Refusal("closed", f"{task.id} is closed; `agentflowctl reject` takes landed work out")
    yield from _interrupt(root, task)
    yield TaskReleased(task=task.id)
    yield from requests.park(root, task, "cancelled", "You cancelled this task. Its work is kept.")


def skip(root: Root, task: Task, decision: Decision, *, with_dependants: bool = False) -> Events:
    if not decision.reason.strip():
        raise Refusal("no-decision", "say why the task is skipped, with --reason")
    if task.result == "passed" and not isinstance(task.stage, Dropped):
        raise Refusal("closed", f"{task.id} is done; `agentflowctl reject` takes landed work out")
    if task.chore and task.chore.kind == "revert":
        raise Refusal("needed", f"without {task.id}, rejected work would stay on {root.branch}")
    doomed = [task, *(open_dependants(root, task) if with_dependants else ())]
    attempts.refuse_while_landing(root, *(each.id for each in doomed))
    for each in doomed:
        yield from _interrupt(root, each)
        yield TaskDropped(task=each.id, disposition="skipped", decision=decision)
    yield from requests.close_where(root, lambda request: request.reason == "stuck")


def reject(root: Root, task: Task, decision: Decision, *, redo: bool) -> Events:
    if not isinstance(task.stage, Done) or not task.planned:
        raise Refusal("not-landed", f"{task.id} is no landed task of the plan; cancel or skip it")
    yield from _make_room(root)
    yield from _interrupt(root, task)
    yield from forget_proof(root, task)
    yield from withdraw(root, [task])
    if redo:
        yield TaskReopened(
            task=task.id, feedback="The owner rejected the earlier work on this task."
        )
        yield Guided(task=task.id, text=decision.reason)
    else:
        yield TaskDropped(task=task.id, disposition="rejected", decision=decision)


def withdraw(root: Root, tasks: Sequence[Task]) -> Events:
    """Revert what these tasks landed, newest first. They cannot start again before that."""
    earlier: tuple[str, ...] = ()
    for task in sorted(tasks, key=lambda task: root.index.path_length[task.id]):
        for commit in reversed(task.landed):
            spec = _chore_spec(root, "revert", f"Revert {task.id}: {task.spec.label}", earlier)
            chore = Chore(kind="revert", source=commit)
            yield TaskAdded(task=spec.id, spec=spec, chore=chore, before=(task.id,))
            earlier = (spec.id,)
        yield WorkWithdrawn(task=task.id)


def sync(root: Root, target: str, commit: str) -> Events:
    """Merge the target branch into staging, unless that is already under way."""
    if root.phase is Phase.CANCELLED:
        raise Refusal("cancelled", f"{root.id} is cancelled: `agentflowctl resume` it first")
    chore = Chore(kind="merge", source=commit)
    if not any(t.chore == chore and not is_closed(t.stage) for t in root.tasks.values()):
        yield from _make_room(root)
        spec = _chore_spec(root, "sync", f"Merge {target} into {root.branch}")
        yield TaskAdded(task=spec.id, spec=spec, chore=chore)


def is_merging(root: Root, commit: str) -> bool:
    merges = (task for task in root.tasks.values() if task.other_parents == (commit,))
    return any(not is_closed(task.stage) and not task.request for task in merges)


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
    if known := [row.key for row in rows.of_task(root, task) if row.key in root.evidence]:
        yield RowsReset(rows=tuple(known))


def dependants(root: Root, task: Task) -> list[Task]:
    later = (root.tasks[name] for name in graph.reachable(root.index.dependants, task.id))
    return [each for each in later if not root.index.is_grouping(each)]


def open_dependants(root: Root, task: Task) -> list[Task]:
    return [
        each for each in dependants(root, task) if each.result != "passed" and not each.decision
    ]


def _interrupt(root: Root, task: Task) -> Events:
    attempts.refuse_while_landing(root, task.id)
    yield from requests.close_where(root, lambda request: request.task == task.id)
    yield from attempts.stop(root, task)


def _make_room(root: Root) -> Events:
    """Let the daemon's own work move, without starting a plan that the owner has not started."""
    yield from lifecycle.reopen(root)
    yield from requests.close_where(root, lambda r: r.reason in ("final-check", "evidence-needed"))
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
        prompt=f"{title}. Git has done what it could, and the result is in your worktree. Resolve "
        "each conflict so that the intent of both sides holds, and change nothing else.",
        needs=needs,
        route="coding" if "coding" in coders or not coders else coders[0],
        priority=1_000_000,
    )
