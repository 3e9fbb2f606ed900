"""Which runs are made before they are needed, and whose runs go first."""

from collections.abc import Iterator

from agentflowd.core.model import Root, Task, effects
from agentflowd.core.model.effects import Effect, Effects
from agentflowd.core.model.stages import Checking, Queued, Reviewing, Running
from agentflowd.core.proof import doubts, rows

FIRST = -1  # The merge queue, the base, the final commit and the owner's commands.


def due(root: Root) -> Effects:
    if task := _next_to_land(root):
        yield effects.VerifyAhead(task.id, task.kept.commit, root.revision)
    for task in root.index.active.values():
        if base := _base_to_compare_with(root, task):
            yield effects.TryBase(task.id, base, root.revision)


def rank(root: Root, effect: Effect) -> int:
    """The lowest gets the next slot. Tasks stand as for a launch: longest remaining path first."""
    match effect:
        case effects.TryBase(task=name):
            return len(root.tasks) + root.index.rank[name]
        case (
            effects.CheckWork(task=name)
            | effects.VerifyAhead(task=name)
            | effects.WeighReview(task=name)
        ):
            return root.index.rank[name]
    return FIRST


def is_checked_by_verify(root: Root, task: Task) -> bool:
    return _commands(root, task) == {root.policy.verify}


def landing_with(root: Root, task: Task) -> Iterator[Task]:
    """It, the work that is further on, and the work that waits for the same run of `verify`."""
    for other in root.index.active.values():
        waits = isinstance(other.stage, Checking) and is_checked_by_verify(root, other)
        is_further = isinstance(other.stage, Reviewing | Queued)
        if other is task or ((waits or is_further) and doubts.is_weighed(other)):
            yield other


def _next_to_land(root: Root) -> Task | None:
    """One whose own tree is the next staging tip, unless its checks run `verify` anyway."""
    counts = root.index.counts
    if not root.policy.verify or counts["checking"] + counts["queued"] != 1:
        return None
    task = next(t for t in root.index.active.values() if isinstance(t.stage, Checking | Queued))
    is_on_tip = doubts.is_weighed(task) and task.kept.base == root.tip
    return task if is_on_tip and root.policy.verify not in _commands(root, task) else None


def _base_to_compare_with(root: Root, task: Task) -> str | None:
    match task.stage:
        case Running(launch=name) if task.spec.task_class == "coding" and not task.chore:
            grant = root.launches[name].grant
            return grant.base if grant else None
        case Checking() if doubts.is_weighed(task):
            return task.kept.base
    return None


def _commands(root: Root, task: Task) -> set[str]:
    return {row.command for row in rows.task_checks(root, task)}
