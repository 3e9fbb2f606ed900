"""What a root remembers of each gate."""

from dataclasses import dataclass, field

from agentflowd.core.model.plan import Gate
from agentflowd.core.model.workflow_runs import Observation

# GitHub lists a pull request's runs some time after the push's, and gives no sign that one is due.
_LISTING_LAG = 60
# A machine that wakes after the deadline needs a moment to find its network.
_GRACE = 120


@dataclass(slots=True)
class Watch:
    """A gate, from when it is pinned to a commit."""

    ci: Gate
    commit: str
    order: int  # A gate that was pinned later has a higher one.
    covers: tuple[str, ...]  # The commits that the tasks before it had landed by then.
    deadline: float | None = None  # None: the owner is being asked.
    pushed: bool = False  # Since the gate was last opened or rechecked.
    pushed_at: float = 0
    repository: str | None = None
    pull: int | None = None
    seen: Observation | None = None
    receipt: Observation | None = None
    failures: list[Observation] = field(default_factory=list)
    triage: str | None = None
    successor: str | None = None  # Watches the repair, or has superseded this gate.

    @property
    def grace(self) -> float:
        """For how long GitHub must stay silent before its silence counts against the deadline."""
        return min(_GRACE, self.ci.deadline)

    def is_overdue(self, now: float) -> bool:
        return self.deadline is not None and now >= self.deadline

    def expects_pull_runs(self, now: float) -> bool:
        return bool(self.pull) and now < self.pushed_at + min(_LISTING_LAG, self.ci.deadline)
