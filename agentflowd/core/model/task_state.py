"""What a root knows of each task, and of each launch for it."""

from dataclasses import dataclass, field
from typing import Literal

from agentflowd.core.model.chat_records import NativeClaim
from agentflowd.core.model.facts import Exit, Usage
from agentflowd.core.model.field_types import Axis, ProviderName, Role
from agentflowd.core.model.plan import TaskSpec
from agentflowd.core.model.records import Chore, Decision, Doubt, Grant, Report, Verdict, Work
from agentflowd.core.model.stages import Closing, Disposition, Dropped, Stage, Waiting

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
