"""When the staging branch may go to the owner's branch, and what is then still unproven."""

from collections.abc import Sequence

from agentflowd.core import chores, evidence, rows
from agentflowd.core.base import Refusal
from agentflowd.core.events import Events
from agentflowd.core.events.root import Delivered
from agentflowd.core.lifecycle import FINISHED
from agentflowd.core.rows import PlacedRow
from agentflowd.core.state import Phase, Root
from agentflowd.core.text import counted
from agentflowd.core.trials import Trial


def check_landable(root: Root, *, partial: bool) -> None:
    if chores.unfinished(root, "revert"):
        raise Refusal("not-proven", f"Rejected work is still being taken out of {root.branch}.")
    if root.phase not in FINISHED and not partial:
        raise Refusal(
            "not-proven",
            f"{root.id} is {root.phase}, not GOAL_COMPLETE. "
            "`agentflowctl land --partial` lands the tasks that are proven.",
        )


def check_not_empty(root: Root) -> None:
    if root.tip == root.base and root.phase not in FINISHED:
        raise Refusal("not-proven", f"No task has landed on {root.branch} yet.")


def check_synced(root: Root, *, behind: int, merged: bool, partial: bool) -> None:
    """After `land` has tried to merge the target branch into staging."""
    if behind:
        raise Refusal(
            "not-proven",
            f"{root.approval.target} has moved, and merging it into {root.branch} is not done: "
            "see `agentflowctl status`.",
        )
    if merged and root.phase is Phase.RUNNING and not partial:
        raise Refusal(
            "not-proven",
            f"{root.approval.target} had moved and is now merged in, and CI has yet to pass on "
            "that commit: `agentflowctl wait`, then land again.",
        )
    check_landable(root, partial=partial)


def landed_commits(root: Root) -> set[str]:
    return {commit for task in root.tasks.values() for commit in task.landed}


def check_rechecked(root: Root, landed: set[str], failures: Sequence[str]) -> None:
    """For an unfinished root. `landed` is what it had landed before its rows were checked."""
    if failures:
        raise Refusal("not-proven", "\n\n".join(failures[:5]))
    if not landed <= landed_commits(root):
        raise Refusal("not-proven", "Work was rejected while it was being checked: land again.")


def to_recheck(root: Root) -> list[PlacedRow]:
    return [row for row in rows.of_landed_work(root) if row.needs_final_run and row.row.local]


def failures(root: Root, checked: Sequence[PlacedRow], trials: Sequence[Trial]) -> list[str]:
    """An account of each row of the landed work that someone saw fail, or that fails now."""
    outside = (row for row in rows.of_landed_work(root) if row.means == "outside")
    seen = (evidence.latest(root, row) for row in outside)
    return [str(each) for each in seen if each and not each.passed] + [
        f"Row {row.key} now fails. {trial.account()}"
        for row, trial in zip(checked, trials, strict=True)
        if not trial.passed
    ]


def untested(root: Root) -> list[str]:
    """The rows of the landed work that no local check speaks for, and that have no other proof."""
    others = (row for row in rows.of_landed_work(root) if row.means != "check" or not row.row.local)
    return [row.key for row in others if not evidence.is_proven(root, row)]


def deliver(root: Root, commit: str, target: str) -> Events:
    whole = root.phase in FINISHED and commit == root.tip
    if root.phase is not Phase.LANDED:
        yield Delivered(commit=commit, target=target, partial=not whole)


def unlanded(root: Root) -> list[str]:
    """What the root holds that is not even on its staging branch."""
    found = [
        f"the work on {task.id}"
        for task in root.tasks.values()
        if root.live_launches(task) or (task.work and task.work.paths and task.result != "passed")
    ]
    if root.outbox:
        found.append(f"{counted(len(root.outbox), 'note')} not yet in the task graph")
    return found
