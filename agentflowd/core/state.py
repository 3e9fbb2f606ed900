"""A root's state: the sum of its events. Only an event's `apply` changes it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from agentflowd.core.base import Refusal
from agentflowd.core.chat import NativeClaim, Rotation, UsageRecord
from agentflowd.core.facts import Entry, Exit, Notice, NoticeKind, Usage
from agentflowd.core.fields import Axis, ProviderName, Role
from agentflowd.core.index import Index
from agentflowd.core.plan import Row, TaskSpec
from agentflowd.core.policy import Policy
from agentflowd.core.records import (
    Approval,
    BudgetRevision,
    Chore,
    Contrast,
    Decision,
    Doubt,
    Evidence,
    Flaw,
    Grant,
    Hold,
    Landing,
    Report,
    Request,
    Verdict,
    Waiver,
    Work,
)
from agentflowd.core.stages import (
    Closing,
    Disposition,
    Dropped,
    Stage,
    Waiting,
    releases_dependants,
)
from agentflowd.core.watches import Watch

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


LaunchOutcome = Literal[
    "accepted",
    "failed",
    "blocked",
    "invalid",
    "stopped",
    "lost",
    "unstarted",
    "approve",
    "changes-requested",
]


@dataclass(slots=True)
class Launch:
    id: str
    task: str
    role: Role
    axis: Axis | None  # Set for the two passes that review a task's work.
    attempt: int
    generation: int
    continuity: str
    route: str
    provider: ProviderName
    model: str | None
    on_allowance: bool = False  # A review that the daemon demanded, which the cap does not count.
    stage: Literal["reserved", "running", "suspended", "exited", "ended"] = "reserved"
    run: int = 1
    interruptions: int = 0
    stopping: bool = False
    grant: Grant | None = None  # Dropped at the end, like `exit`, to keep the state small.
    exit: Exit | None = None
    runner: str | None = None  # As it was authorised, whatever a later revision says.
    contract_digest: str | None = None
    pane: str | None = None
    session: str | None = None
    served_model: str | None = None
    usage: Usage | None = None
    started: float | None = None
    ended: float | None = None
    outcome: LaunchOutcome | None = None
    result_digest: str | None = None


@dataclass(slots=True)
class Task:
    spec: TaskSpec
    planned: bool = True  # False: the daemon added it.
    chore: Chore | None = None
    after: list[str] = field(default_factory=list)  # Needs that the daemon added.
    allowed: list[str] = field(default_factory=list)  # Paths that the owner added to `writes`.
    stage: Stage = field(default_factory=Waiting)
    request: str | None = None
    generation: int = 0
    actor: str = ""
    launches: list[str] = field(default_factory=list)
    work: Work | None = None
    report: Report | None = None
    judge_changes: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    cleared_by: Literal["review", "owner"] | None = None  # Who let the doubted work through.
    verdicts: dict[Axis, Verdict] = field(default_factory=dict)
    review_rounds: int = 0
    feedback: str = ""
    guidance: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    flaky_tests: list[str] = field(default_factory=list)
    landed: list[str] = field(default_factory=list)
    result: Literal["passed", "failed"] | None = None  # Kept when a disposition closes the task.
    decision: Decision | None = None
    native: NativeClaim | None = None  # The last claim by a subagent of the owner's chat.

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def approach(self) -> str:
        return self.spec.approach or f"task:{self.id}"

    @property
    def writes(self) -> tuple[str, ...]:
        """A gate writes nothing: otherwise, while it is red, it would keep out its own repair."""
        return () if self.spec.ci else (*self.spec.boundary, *self.allowed)

    @property
    def disposition(self) -> Disposition | None:
        return self.stage.disposition if isinstance(self.stage, Closing | Dropped) else None

    @property
    def other_parents(self) -> tuple[str, ...]:
        return (self.chore.source,) if self.chore and self.chore.kind == "merge" else ()

    @property
    def kept(self) -> Work:
        assert self.work, "a task in this stage has work"
        return self.work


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
