"""When the staging branch may go to the owner's branch, and what is then still unproven."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agentflowd.core.common import Refusal, counted
from agentflowd.core.flow import phases
from agentflowd.core.flow.phases import FINISHED
from agentflowd.core.model import Events, Phase, Root, Task
from agentflowd.core.model.events.root import Delivered, Retargeted, TakenIn
from agentflowd.core.model.events.tasks import LandingIntended, TipMoved
from agentflowd.core.model.records import Delivery, Landing
from agentflowd.core.proof import checks, evidence, rows
from agentflowd.core.proof.check_runs import Trial
from agentflowd.core.proof.rows import PlacedRow
from agentflowd.core.staging import syncs_and_reverts
from agentflowd.core.staging.commit_messages import Logged


def check_landable(root: Root, *, partial: bool) -> None:
    if syncs_and_reverts.unfinished(root, "revert"):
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


def check_synced(root: Root, target: str, *, partial: bool) -> None:
    """After `land` has had the staging branch brought up to date."""
    if syncs_and_reverts.unfinished(root, "merge"):
        raise Refusal(
            "not-proven",
            f"{target} has moved, and replaying {root.branch} on it is not done: "
            "see `agentflowctl status`.",
        )
    if root.phase is Phase.RUNNING and not partial:
        raise Refusal(
            "not-proven",
            f"{root.branch} is up to date again, and CI has yet to pass on that commit: "
            "`agentflowctl wait`, then land again.",
        )
    check_landable(root, partial=partial)


def checks_suffice(root: Root) -> bool:
    """Whether the daemon alone can prove another final commit, with no word from CI or a person."""
    own = (row for row in rows.of_root(root) if row.key not in root.waivers)
    return root.phase not in FINISHED or (
        not root.gates and all(row.needs_final_run for row in own)
    )


def _take_in(root: Root, known: str, staged: str) -> Events:
    """The owner has moved the staging branch on from `known`."""
    if staged != known == root.tip and not root.landing:
        yield from phases.make_room(root)
        yield TipMoved(commit=staged)
        yield TakenIn()


def retarget(root: Root, branch: str | None) -> Events:
    if branch and branch != root.target:
        yield Retargeted(branch=branch)


def resolutions(root: Root) -> list[Task]:
    """The staged work in which an agent finished what git could not, that the owner has to see."""
    return [
        task
        for task in root.tasks.values()
        if task.work and task.result == "passed" and task.work.commit not in root.accepted
        if (task.work.resolves and task.landed) or (task.chore and (task.launches or task.doubts))
    ]


class Standing(NamedTuple):
    """What `land` took for granted when it began its checks."""

    finished_at: float | None
    tip: str
    landed: frozenset[str]

    @classmethod
    def of(cls, root: Root) -> "Standing":
        landed = frozenset(commit for task in root.tasks.values() for commit in task.landed)
        return cls(root.finished_at, root.tip, landed)

    def check(self, root: Root) -> None:
        now = Standing.of(root)
        if now != self if self.finished_at else not self.landed <= now.landed:
            raise Refusal("not-proven", f"{root.id} changed while it was checked: land again.")


def to_recheck(root: Root) -> list[PlacedRow]:
    if root.phase in FINISHED:
        owed = (row for row in rows.required(root) if row.key not in root.waivers)
        return [row for row in owed if row.needs_final_run]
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


def check_passed(
    root: Root, checked: Sequence[PlacedRow], trials: Sequence[Trial], *, is_new: bool
) -> None:
    """Any trial after those of the rows is that of `verify`."""
    own, verified = trials[: len(checked)], trials[len(checked) :]
    failed = failures(root, checked, own)
    failed += [f"`verify` now fails. {each.account()}" for each in verified if not each.passed]
    if failed:
        advice = (
            "The work fails together with your newer commits, so nothing has landed. Mend that on "
            "your side, or run `agentflowctl sync` to hand it to the root."
        )
        raise Refusal("not-proven", "\n\n".join((*[advice] * is_new, *failed[:5])))


def untested(root: Root) -> list[str]:
    """The rows of the landed work that no local check speaks for, and that have no other proof."""
    others = (row for row in rows.of_landed_work(root) if row.means != "check" or not row.row.local)
    return [row.key for row in others if not evidence.is_proven(root, row)]


def follow(root: Root, landing: Landing, seen: Iterable[tuple[PlacedRow, Trial]]) -> Events:
    """A finished root's staging branch goes to the commit that `land` has proven."""
    if root.phase in FINISHED and not root.landing:
        for row, trial in seen:
            yield checks.observed(row, landing.head, trial, final=True)
        yield LandingIntended(landing=landing)


def deliver(
    root: Root, tip: str, target: str, commit: str, accept: Collection[str], how: Delivery | None
) -> Events:
    """The target has, as `commit`, the work that was staged at `tip`."""
    whole = root.phase in FINISHED and tip == root.tip
    seen = tuple(task.kept.commit for task in resolutions(root) if task.kept.commit in accept)
    yield Delivered(commit=commit, target=target, partial=not whole, accepted=seen, delivery=how)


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


@dataclass(frozen=True)
class Divergence:
    """Where the two branches stand."""

    ref: str  # The target.
    onto: str  # Its commit.
    known: str  # The root's tip.
    staged: str  # The staging branch, to which the owner may have added.
    fork: str
    commits: list[Logged]  # What is staged, and not on the target.

    @property
    def target(self) -> str:
        return self.ref.removeprefix("refs/heads/") if self.ref.startswith("refs/") else "HEAD"

    @property
    def has_moved(self) -> bool:
        return self.fork != self.onto

    @property
    def is_current(self) -> bool:
        return not self.has_moved and self.staged == self.known


def catch_up(root: Root, found: Divergence, branch: str | None) -> Events:
    phases.refuse_if_cancelled(root)
    if root.landing and syncs_and_reverts.unfinished(root, "merge"):
        raise Refusal("landing", f"{root.branch} is moving at this moment: try again")
    yield from retarget(root, branch)
    yield from _take_in(root, found.known, found.staged)
    if found.has_moved:
        yield from phases.reopen(root)
        yield from syncs_and_reverts.sync(root, found.target, found.onto, found.fork)
    else:
        yield from syncs_and_reverts.abandon_syncs(root)
