"""A root's state: the sum of its events. Only an event's `apply` changes it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from agentflowd.core.common import Refusal
from agentflowd.core.model.chat_records import Rotation, UsageRecord
from agentflowd.core.model.facts import Activity, Entry, Notice, NoticeKind, Usage
from agentflowd.core.model.gate_state import Watch
from agentflowd.core.model.index import Index
from agentflowd.core.model.plan import Row
from agentflowd.core.model.policy import Policy
from agentflowd.core.model.records import (
    Approval,
    BudgetRevision,
    Contrast,
    Delivery,
    Evidence,
    Flaw,
    Hold,
    Landing,
    Request,
    Waiver,
)
from agentflowd.core.model.stages import Stage, releases_dependants
from agentflowd.core.model.task_state import Launch, Task

# Beyond these, requests that come all at once are left to `status`: nobody reads a flood.
_MOST_WAITING_NOTICES = 20


class Phase(StrEnum):
    APPROVED = "APPROVED"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    USER_ACTION_REQUIRED = "USER_ACTION_REQUIRED"
    GOAL_COMPLETE = "GOAL_COMPLETE"
    LANDED = "LANDED"
    CANCELLED = "CANCELLED"


@dataclass
class Root:
    approval: Approval
    base: str
    tip: str
    cap: int
    launchable: int
    approved_at: float
    revision: int = 0
    phase: Phase = Phase.APPROVED
    started_at: float | None = None
    finished_at: float | None = None
    once: bool = False
    until: float | None = None

    controller: str = ""
    continuity: str = ""
    epoch: int = 0
    proof_digest: str = ""

    branch_open: bool = False
    preflighted: bool = False
    baseline_proven: bool = False
    # Workers start once `setup` has passed on the base, unless the baseline has ever failed.
    head_start: Literal["awaited", "given", "forfeited"] = "awaited"
    hosts: tuple[str, ...] = ()  # Reached by `setup` and `verify` on an approved commit.
    seeks_hosts: bool = False  # A revision's may be others, and no baseline will show them.
    denied_hosts: dict[str, str | None] = field(default_factory=dict)  # With the task.
    unverified: bool = False  # The branch has held work that the current `verify` never saw.

    tasks: dict[str, Task] = field(default_factory=dict)
    launches: dict[str, Launch] = field(default_factory=dict)
    spent: int = 0
    reviews_spent: int = 0
    spend_usd: float = 0
    session_usage: dict[str, Usage] = field(default_factory=dict)
    budget_revisions: list[BudgetRevision] = field(default_factory=list)
    failures: dict[str, int] = field(default_factory=dict)  # By approach, since the last decision.
    repeated_approaches: int = 0
    holds: dict[str, Hold] = field(default_factory=dict)
    fallbacks: dict[str, str] = field(default_factory=dict)
    rotation: Rotation = field(default_factory=Rotation)
    usage_records: list[UsageRecord] = field(default_factory=list)

    batch: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()  # Together these fail; the queue is bisecting them.
    landing: Landing | None = None
    copies: dict[str, str] = field(default_factory=dict)  # What replays have made of each commit.
    retargeted: str | None = None
    accepted: list[str] = field(default_factory=list)  # The resolutions that the owner has landed.
    deliveries: list[Delivery] = field(default_factory=list)
    staged: list[str] = field(default_factory=list)  # Every task's commit, oldest first.

    added_rows: list[Row] = field(default_factory=list)
    evidence: dict[str, dict[str, Evidence]] = field(default_factory=dict)  # By row, then commit.
    contrasts: dict[str, Contrast] = field(default_factory=dict)  # By row.
    waivers: dict[str, Waiver] = field(default_factory=dict)
    gates: dict[str, Watch] = field(default_factory=dict)

    requests: dict[str, Request] = field(default_factory=dict)  # The open ones.
    requests_raised: int = 0
    topics: dict[str, str] = field(default_factory=dict)
    # Counts the owner's interventions: what was observed before one may no longer hold.
    interventions: int = 0
    # Counts those after which even a pass is not believed: a recheck, a new policy, a revert.
    mendings: int = 0
    rechecked_at: float = 0  # When the owner last answered a failure that `setup` may have caused.
    time_spent: dict[Activity, float] = field(default_factory=dict)
    timed_at: float | None = None

    outbox: list[Entry] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    keys_issued: int = 0
    surveyed: bool = False
    listing_usable: bool = True
    flaws: dict[str, Flaw] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.reindex()

    def reindex(self) -> None:
        self.index = Index(self.tasks, self.launches)
        self.policy: Policy = self.approval.effective_policy

    @property
    def id(self) -> str:
        return self.approval.plan.id

    @property
    def branch(self) -> str:
        return f"agentflow/{self.id}"

    @property
    def review_allowance(self) -> int:
        """Any launch's work may need a review that no plan can foresee."""
        return self.cap

    @property
    def is_reopening(self) -> bool:
        """The graph has yet to confirm that something is open again."""
        return any(entry.reopens for entry in self.outbox)

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def target(self) -> str | None:
        return self.retargeted or self.approval.target

    def as_staged(self, commit: str) -> str:
        """A landed commit as the staging branch has it now."""
        return self.copies.get(commit, commit)

    def kept_ref(self, task: str, attempt: str) -> str:
        return f"refs/agentflow/{self.id}/{task}/{attempt}"

    def task(self, name: str) -> Task:
        """The task that the owner named."""
        if name not in self.tasks:
            raise Refusal(
                "unknown-task", f"{self.id} has no task {name!r}: `agentflowctl status` lists them"
            )
        return self.tasks[name]

    def runner_of(self, task: str | None) -> str:
        return (self.tasks[task].spec.runner if task else None) or self.policy.runner

    def live_launches(self, task: Task) -> list[Launch]:
        return [self.launches[name] for name in task.launches if name in self.index.live]

    def unmet_needs(self, task: Task) -> list[str]:
        needs = self.index.needs[task.id]
        return [name for name in needs if not releases_dependants(self.tasks[name].stage)]

    def is_landing(self, task: str) -> bool:
        return self.landing is not None and task in self.landing.commits

    def next_actor(self, task: Task) -> str:
        """The name under which the graph will know the task's next claim."""
        return f"agentflowd-{self.continuity}-{task.id}-{task.generation + 1}"

    def move(self, task: Task, stage: Stage) -> None:
        with self.index.updating(task):
            task.stage = stage

    def park(self, task: Task, request: str | None) -> None:
        with self.index.updating(task):
            task.request = request

    def charge(self, launch: Launch, launches: int) -> None:
        if launch.on_allowance:
            self.reviews_spent += launches
        else:
            self.spent += launches

    def next_key(self) -> str:
        self.keys_issued += 1
        return f"{self.id}-{self.approved_at:.0f}-{self.keys_issued}"

    def note(
        self, task: str | None, text: str, *, closes: bool = False, reopens: bool = False
    ) -> str:
        """Queue an entry for the graph's own record."""
        entry = Entry(key=self.next_key(), task=task, text=text, closes=closes, reopens=reopens)
        self.outbox.append(entry)
        return entry.key

    def announce(self, kind: NoticeKind, title: str, body: str) -> None:
        notice = Notice(key=self.next_key(), kind=kind, root=self.id, title=title, body=body)
        if kind != "request" or len(self.notices) < _MOST_WAITING_NOTICES:
            self.notices.append(notice)

    def stir(self) -> None:
        """The owner changed something, so a halted root looks again at what it can do."""
        self.interventions += 1
        self.surveyed = False
        if self.phase is Phase.USER_ACTION_REQUIRED:
            self.phase = Phase.RUNNING
