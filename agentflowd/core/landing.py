"""The landing queue. Waiting tasks are proven together, and a failure is bisected."""

from collections.abc import Collection, Sequence

from agentflowd.core import attempts, checks, evidence, globs, requests, rows
from agentflowd.core.checks import Order, Trial
from agentflowd.core.events import Events
from agentflowd.core.events.tasks import (
    BatchFailed,
    BatchFormed,
    LandingIntended,
    TaskFinished,
    TipMoved,
)
from agentflowd.core.records import Landing
from agentflowd.core.stages import Queued
from agentflowd.core.state import Root, Task
from agentflowd.core.text import one_line, plain, some

_LARGEST_BATCH = 64


def form_batch(root: Root) -> Events:
    if root.batch or root.landing or not root.index.counts["queued"]:
        return
    queued = [name for name, task in root.index.active.items() if isinstance(task.stage, Queued)]
    if suspects := [name for name in root.suspects if name in queued]:
        yield BatchFormed(tasks=tuple(suspects[: (len(suspects) + 1) // 2]))
    else:
        yield BatchFormed(tasks=tuple(queued[:_LARGEST_BATCH]))


def commit_message(root: Root, task: Task) -> str:
    """Only approved words go into history: nothing that a worker wrote."""
    texts = (row.row.text for row in rows.of_task(root, task))
    proven = "".join(f"- {one_line(text, 200)}\n" for text in texts if text != task.spec.label)
    trailers = f"Agentflow-Root: {root.id}\nAgentflow-Task: {task.id}\n"
    return "\n".join(filter(None, (one_line(task.spec.label) + "\n", proven, trailers)))


def orders(root: Root, tasks: Sequence[Task], *, changed: bool) -> list[Order]:
    verify = (
        [Order(root.policy.verify, root.policy.runner)] if root.policy.verify and changed else []
    )
    own = (checks.order_for(root, row) for task in tasks for row in rows.task_checks(root, task))
    return list(dict.fromkeys((*verify, *own)))


def only_shared(root: Root, paths: Collection[str]) -> bool:
    return all(globs.covers(root.policy.shared, path) for path in paths)


def conflicted(root: Root, task: Task, conflicts: Collection[str]) -> Events:
    feedback = (
        f"Other work landed meanwhile, and conflicts with yours in {plain(some(conflicts))}. "
        "Both are now in your worktree: resolve the conflict and leave no marker."
    )
    yield from attempts.send_back(root, task, "merge-conflict", feedback, fails_approach=False)


def integrated(
    root: Root, landing: Landing, trials: Sequence[Trial], *, only_merged: bool
) -> Events:
    """`only_merged`: what failed here passes on the commit that the writer delivered."""
    tasks = [root.tasks[name] for name in landing.commits]
    if all(trial.passed for trial in trials):
        yield from checks.note_flakes(tasks[-1], trials)
        for task in tasks:
            yield from checks.record_passes(root, task, landing.head, trials)
        yield LandingIntended(landing=landing)
        return
    yield BatchFailed(tasks=tuple(landing.commits) if len(tasks) > 1 else ())
    if len(tasks) == 1:
        yield from checks.blame(root, tasks[0], trials, merged=only_merged)


def advanced(root: Root, tip: str, *, landed: bool) -> Events:
    """The branch is at `tip`. If someone else moved it first, the batch is built again on that."""
    landing = root.landing
    yield TipMoved(commit=tip)
    if landing and landed:
        for name, commit in landing.commits.items():
            yield from finish(root, root.tasks[name], commit)


def failed(root: Root, error: str) -> Events:
    yield TipMoved(commit=root.tip)
    message = f"{root.branch} cannot be moved. All work is kept, and nothing new starts. {error}"
    yield from requests.ask(root, "landing-failed", message)


def finish(root: Root, task: Task, commit: str | None) -> Events:
    lines = [f"Landed as {commit} on {root.branch}." if commit else "Done, with nothing to land."]
    lines += [str(seen) for row in rows.of_task(root, task) if (seen := evidence.latest(root, row))]
    lines += [task.report.summary] if task.report and task.report.summary else []
    yield TaskFinished(task=task.id, commit=commit, account=plain("\n".join(lines)))
