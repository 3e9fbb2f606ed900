"""The merge queue. Waiting tasks are proven together, and a failure is bisected."""

from collections.abc import Collection, Sequence

from agentflowd.core.common import globs, plain, some
from agentflowd.core.flow import attempts, requests
from agentflowd.core.model import Events, Reason, Root, Task
from agentflowd.core.model.events.root import Replayed
from agentflowd.core.model.events.tasks import (
    BatchFailed,
    BatchFormed,
    Doubted,
    LandingIntended,
    TaskFinished,
    TipMoved,
)
from agentflowd.core.model.records import Landing
from agentflowd.core.model.stages import Queued
from agentflowd.core.proof import checks, doubts, evidence, review, rows
from agentflowd.core.proof.check_runs import Order, Trial

_LARGEST_BATCH = 64


def form_batch(root: Root) -> Events:
    if root.batch or root.landing or not root.index.counts["queued"]:
        return
    queued = [name for name, task in root.index.active.items() if isinstance(task.stage, Queued)]
    if suspects := [name for name in root.suspects if name in queued]:
        yield BatchFormed(tasks=tuple(suspects[: (len(suspects) + 1) // 2]))
    else:
        yield BatchFormed(tasks=tuple(queued[:_LARGEST_BATCH]))


def orders(root: Root, tasks: Sequence[Task], *, changed: bool) -> list[Order]:
    own = (order for task in tasks for order in checks.own_orders(root, task))
    return [*(checks.verifying(root) if changed else ()), *own]


def only_shared(root: Root, paths: Collection[str]) -> bool:
    return all(globs.covers(root.policy.shared, path) for path in paths)


def conflicted(root: Root, task: Task, conflicts: Collection[str]) -> Events:
    feedback = (
        f"Other work landed meanwhile, and conflicts with yours in {plain(some(conflicts))}. "
        "Both are now in your worktree: resolve the conflict and leave no marker."
    )
    yield from attempts.send_back(root, task, "merge-conflict", feedback, fails_approach=False)


def integrated(
    root: Root,
    landing: Landing,
    trials: Sequence[Trial],
    lost: Collection[str],
    *,
    only_merged: bool,
) -> Events:
    """`only_merged`: what failed here passes on the commit that the writer delivered."""
    tasks = [root.tasks[name] for name in landing.commits]
    lost = doubts.newly_lost(tasks, lost)
    if not lost and all(trial.passed for trial in trials):
        yield from checks.note_flakes(tasks[-1], trials)
        for task in tasks:
            yield from checks.record_passes(root, task, landing.head, trials)
        yield LandingIntended(landing=landing)
        return
    yield BatchFailed(tasks=tuple(landing.commits) if len(tasks) > 1 else ())
    if len(tasks) == 1 and lost:
        yield Doubted(task=tasks[0].id, doubts=(*tasks[0].doubts, doubts.about_lost(lost)))
        yield from review.open_if_needed(root, tasks[0])
    elif len(tasks) == 1:
        yield from checks.blame(root, tasks[0], trials, merged=only_merged)


def advanced(root: Root, tip: str, *, landed: bool) -> Events:
    """The branch is at `tip`. If someone else moved it first, the batch is built again on that."""
    landing = root.landing
    # A finished root keeps its proven tip: the next `land` checks what else is on the branch.
    yield TipMoved(commit=tip if landed or not root.finished_at else root.tip)
    if landing and landed:
        if landing.replay:
            yield Replayed(replay=landing.replay)
        for name, commit in landing.commits.items():
            yield from finish(root, root.tasks[name], commit)


def failed(root: Root, error: str) -> Events:
    yield TipMoved(commit=root.tip)
    message = f"{root.branch} cannot be moved. All work is kept, and nothing new starts. {error}"
    if not root.finished_at:  # Else it was only to follow what `land` put on the owner's branch.
        yield from requests.ask(root, Reason.LANDING_FAILED, message)


def finish(root: Root, task: Task, commit: str | None) -> Events:
    lines = [f"Landed as {commit} on {root.branch}." if commit else "Done, with nothing to land."]
    lines += [str(seen) for row in rows.of_task(root, task) if (seen := evidence.latest(root, row))]
    lines += [task.report.summary] if task.report and task.report.summary else []
    yield TaskFinished(task=task.id, commit=commit, account=plain("\n".join(lines)))
