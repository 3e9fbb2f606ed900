"""Tasks that the daemon adds for git to try first: reverts of landed work, and merges."""

from collections.abc import Collection, Sequence

from agentflowd.core.common import Refusal, plain, some
from agentflowd.core.flow import attempts, phases, requests
from agentflowd.core.model import Decision, Events, Phase, Root, Task, TaskSpec, Work
from agentflowd.core.model.events.tasks import (
    SentBack,
    TaskAdded,
    TaskDropped,
    TaskQueued,
    WorkKept,
    WorkWithdrawn,
)
from agentflowd.core.model.records import Chore, ChoreKind
from agentflowd.core.model.stages import Closing, is_closed, is_finished

_INSTRUCTIONS = {
    "sync": "Resolve each conflict so that the intent of both sides holds, and mend what the merge "
    "broke.",
    "revert": "Resolve each conflict and mend what the revert broke, so that later work stays and "
    "none of the reverted work comes back.",
}


def withdraw(root: Root, tasks: Sequence[Task]) -> Events:
    """Revert what these tasks landed, newest first. They cannot start again before that."""
    earlier: tuple[str, ...] = ()
    owners = {commit: task for task in tasks for commit in task.landed}
    for commit in reversed(root.staged):
        if task := owners.get(commit):
            title = f"Revert {task.id} ({commit[:12]}): {task.spec.label}"
            spec = _spec(root, "revert", title, earlier)
            chore = Chore(kind="revert", source=commit)
            yield TaskAdded(task=spec.id, spec=spec, chore=chore, before=(task.id,))
            earlier = (spec.id,)
    yield from (WorkWithdrawn(task=task.id) for task in tasks)


def sync(root: Root, target: str, commit: str, fork: str | None = None) -> Events:
    """Replay the root's commits on the target branch, unless that is already under way."""
    phases.refuse_if_cancelled(root)
    if root.phase is Phase.LANDED:
        raise Refusal("landed", f"{root.id} has landed: there is nothing left to keep in step")
    chore = Chore(kind="merge", source=commit, fork=fork)
    if not any(task.chore == chore for task in unfinished(root, "merge")):
        yield from abandon_syncs(root)
        yield from phases.make_room(root)
        spec = _spec(root, "sync", sync_title(target))
        yield TaskAdded(task=spec.id, spec=spec, chore=chore)


def sync_title(target: str) -> str:
    return f"Adapt the work to {target}"


def abandon_syncs(root: Root) -> Events:
    """They are for a commit that the target branch has left, and may bring back what it lost."""
    outdated = [task for task in unfinished(root, "merge") if not is_finished(task.stage)]
    attempts.refuse_while_landing(root, *(task.id for task in outdated))
    for task in outdated:
        yield from requests.close_about(root, task)
        yield from attempts.stop(root, task)
        decision = Decision(by="agentflowd", reason="the target branch has moved again")
        yield TaskDropped(task=task.id, disposition="skipped", decision=decision)


def unfinished(root: Root, kind: ChoreKind) -> list[Task]:
    chores = (task for task in root.tasks.values() if task.chore and task.chore.kind == kind)
    return [task for task in chores if not is_closed(task.stage)]


def have_settled(root: Root, names: Collection[str]) -> bool:
    """None of them moves. If they were the last open tasks, the final check is still to come."""
    index, tasks = root.index, [root.tasks[name] for name in names]
    return bool(index.open) and not any(
        index.is_ready(task) or task.id in index.active or isinstance(task.stage, Closing)
        for task in tasks
    )


def drafted(root: Root, task: Task, work: Work, conflicts: Sequence[str]) -> Events:
    yield WorkKept(task=task.id, work=work)
    if conflicts:
        feedback = f"Git left conflicts in {plain(some(conflicts, 50))}."
        yield SentBack(
            task=task.id, setback="merge-conflict", feedback=feedback, fails_approach=False
        )
    else:
        yield TaskQueued(task=task.id)


def _spec(root: Root, kind: str, title: str, needs: tuple[str, ...] = ()) -> TaskSpec:
    number = 1
    while f"{kind}-{number}" in root.tasks:
        number += 1
    coders = [name for name, route in root.policy.routes.items() if "coding" in route.roles]
    return TaskSpec(
        id=f"{kind}-{number}",
        title=title,
        prompt=f"{title}. Git has done what it could, and the result is in your worktree. "
        f"{_INSTRUCTIONS[kind]} A conflict in a file that one side deleted, or in a binary "
        "file, has no markers. Change nothing else.",
        needs=needs,
        route="coding" if "coding" in coders or not coders else coders[0],
        priority=1_000_000,
    )
