"""Events of the root as a whole: approval, lease, phase, requests and the graph's record."""

from typing import Annotated

from pydantic import Field

from agentflowd.core.common.base import IN_BLOB, Prose
from agentflowd.core.model.events import Event
from agentflowd.core.model.facts import Activity
from agentflowd.core.model.reasons import RECHECK, Reason
from agentflowd.core.model.records import (
    Approval,
    BudgetRevision,
    Decision,
    Delivery,
    Flaw,
    Replay,
    Request,
)
from agentflowd.core.model.stages import Closing, Done, Dropped
from agentflowd.core.model.state import Phase, Root
from agentflowd.core.model.task_state import Task


class Approved(Event):
    approval: Annotated[Approval, *IN_BLOB]
    launchable: int
    cap: int  # Only the first approval's counts.

    def found(self, at: float) -> Root:
        base = self.approval.base
        return Root(self.approval, base, base, self.cap, self.launchable, approved_at=at)

    def apply(self, root: Root, at: float) -> None:
        if self.approval.effective_policy.verify != root.policy.verify:
            root.unverified |= root.tip != root.base or bool(root.landing)
        if (self.approval.effective_policy, self.approval.path) != (
            root.policy,
            root.approval.path,
        ):
            root.mendings += 1
        if root.head_start == "given":
            root.head_start = "awaited"
        root.seeks_hosts = self._needs_hosts(root)
        root.approval = self.approval
        root.revision += 1
        if self.approval.source:
            root.note(
                None, f"Approved as revision {root.revision}, with a cap of {root.cap} launches."
            )
        root.preflighted = False
        root.fallbacks.clear()
        for task in root.tasks.values():
            if task.planned:  # One that left the plan keeps its record, but not its edges.
                task.spec = task.spec.model_copy(update={"needs": (), "parent": None})
        for spec in self.approval.plan.tasks:
            root.tasks.setdefault(spec.id, Task(spec)).spec = spec
        root.reindex()
        root.stir()

    def _needs_hosts(self, root: Root) -> bool:
        old, new = root.policy, self.approval.effective_policy
        if new.sandbox.is_open or not (new.setup or new.verify):
            return False
        if not root.baseline_proven:
            return self.approval.base != root.tip
        changed = (old.setup, old.verify) != (new.setup, new.verify)
        return root.seeks_hosts or changed or old.sandbox.is_open


class Leased(Event):
    controller: str
    continuity: str
    new_epoch: int
    proof_digest: str

    def apply(self, root: Root, at: float) -> None:
        root.controller, root.continuity = self.controller, self.continuity
        root.epoch, root.proof_digest = self.new_epoch, self.proof_digest
        root.preflighted = root.surveyed = False


class Started(Event):
    once: bool = False
    until: float | None = None

    def apply(self, root: Root, at: float) -> None:
        Reopened(phase=Phase.RUNNING).apply(root, at)  # It may have been cancelled once complete.
        root.once, root.until, root.started_at = self.once, self.until, root.started_at or at
        root.stir()


class Paused(Event):
    def apply(self, root: Root, at: float) -> None:
        root.phase, root.once = Phase.PAUSED, False


class Halted(Event):
    def apply(self, root: Root, at: float) -> None:
        root.phase = Phase.USER_ACTION_REQUIRED
        waiting = ", ".join(list(root.requests)[:10])
        root.announce("halt", "Nothing else can move", f"Waiting for your answer to {waiting}.")


class Completed(Event):
    commit: str

    def apply(self, root: Root, at: float) -> None:
        root.phase, root.finished_at, root.until = Phase.GOAL_COMPLETE, at, None
        root.note(None, f"GOAL_COMPLETE at {self.commit} on {root.branch}.", closes=True)
        root.announce("completion", "Goal complete", root.approval.plan.goal)


class Reopened(Event):
    """The owner gave a finished root more to prove."""

    phase: Phase

    def apply(self, root: Root, at: float) -> None:
        if root.finished_at:
            root.note(None, "Reopened by the owner.", reopens=True)
        root.phase, root.finished_at = self.phase, None


class Cancelled(Event):
    def apply(self, root: Root, at: float) -> None:
        root.phase = Phase.CANCELLED
        root.note(None, "Cancelled by the owner. The work so far is kept.")


class Delivered(Event):
    """The owner's `land` put the staged work on a branch of theirs."""

    commit: str
    target: Prose
    partial: bool = False
    accepted: tuple[str, ...] = ()  # The resolutions by agents, by their commits.
    delivery: Delivery | None = None

    def apply(self, root: Root, at: float) -> None:
        root.accepted += self.accepted
        root.deliveries += [self.delivery] if self.delivery else []
        if not self.partial:
            root.phase = Phase.LANDED
        root.note(None, f"Landed {self.commit} on {self.target}.")


class Replayed(Event):
    replay: Replay

    def apply(self, root: Root, at: float) -> None:
        copies, root.base = self.replay.copies, self.replay.onto
        root.copies = {old: copies.get(new, new) for old, new in root.copies.items()} | copies
        for watch in root.gates.values():
            if not watch.repository:  # What the owner removed must not be pushed after all.
                watch.commit = copies.get(watch.commit, root.tip)


class TakenIn(Event):
    """The owner's commits on the staging branch are to be checked."""

    def apply(self, root: Root, at: float) -> None:
        root.stir()


class Retargeted(Event):
    branch: Prose

    def apply(self, root: Root, at: float) -> None:
        root.retargeted = self.branch


class Relocated(Event):
    """The repository was moved."""

    git_dir: Prose
    checkout: Prose
    source: Annotated[str | None, *IN_BLOB] = None  # The graph may have moved with it.

    def apply(self, root: Root, at: float) -> None:
        root.approval = root.approval.model_copy(update=dict(self))


class BranchOpened(Event):
    def apply(self, root: Root, at: float) -> None:
        root.branch_open = True


class Preflighted(Event):
    def apply(self, root: Root, at: float) -> None:
        root.preflighted = True


class BaseSetUp(Event):
    def apply(self, root: Root, at: float) -> None:
        root.head_start = "given"


class TimeSpent(Event):
    """All of it, since the start."""

    seconds: dict[Activity, float]

    def apply(self, root: Root, at: float) -> None:
        root.time_spent, root.timed_at = self.seconds, at


class BaselineSettled(Event):
    passed: bool

    def apply(self, root: Root, at: float) -> None:
        root.baseline_proven = True


class BudgetRevised(Event):
    cap: int
    decision: Decision

    def apply(self, root: Root, at: float) -> None:
        revision = BudgetRevision(**dict(self), earlier_cap=root.cap, launches=root.spent, at=at)
        root.budget_revisions.append(revision)
        root.note(None, f"Launch cap revised from {root.cap} to {self.cap} by {self.decision}.")
        root.cap = self.cap


class RequestRaised(Event):
    id: str
    reason: Reason
    message: Prose
    task: str | None = None
    topic: str | None = None

    def apply(self, root: Root, at: float) -> None:
        root.requests_raised += 1
        if self.reason is Reason.BASELINE:
            root.head_start = "forfeited"
        root.requests[self.id] = Request(**dict(self), at=at)
        if self.topic:
            root.topics[self.topic] = self.id
        elif self.task:
            root.park(root.tasks[self.task], self.id)
        root.announce("request", f"{self.id}: {self.task or root.id}, {self.reason}", self.message)


class RequestClosed(Event):
    id: str

    def apply(self, root: Root, at: float) -> None:
        request = root.requests.pop(self.id)
        if request.topic:
            del root.topics[request.topic]
            root.holds.pop(request.topic, None)
        elif request.task:
            root.park(root.tasks[request.task], None)
        if request.reason is Reason.LANDING_FAILED:
            root.branch_open = False
        if RECHECK in request.reason.offers:
            root.mendings += 1
        if request.reason in (Reason.BASELINE, Reason.CHECK_COULD_NOT_RUN, Reason.FINAL_CHECK):
            root.rechecked_at = at
        root.stir()


class Answered(Event):
    id: str
    text: Prose
    by: Prose

    def apply(self, root: Root, at: float) -> None:
        request = root.requests[self.id]
        root.note(request.task, f"{self.by} answered {self.id} ({request.reason}): {self.text}")


class Notified(Event):
    key: str

    def apply(self, root: Root, at: float) -> None:
        root.notices = [notice for notice in root.notices if notice.key != self.key]


class Recorded(Event):
    """The graph gave back the oldest entry of the outbox."""

    key: str

    def apply(self, root: Root, at: float) -> None:
        entry = root.outbox.pop(0)
        root.surveyed = False
        task = root.tasks.get(entry.task or "")
        if task and isinstance(stage := task.stage, Closing) and stage.entry == self.key:
            root.move(task, Dropped(disposition=stage.disposition) if stage.disposition else Done())


class Surveyed(Event):
    usable: bool
    flaws: dict[str, Flaw] = Field(default_factory=dict)

    def apply(self, root: Root, at: float) -> None:
        root.surveyed, root.listing_usable, root.flaws = True, self.usable, self.flaws
