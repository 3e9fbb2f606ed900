"""The values that a root's state is made of."""

from typing import Annotated, Literal

from pydantic import Field

from agentflowd.core.common import Value, digest
from agentflowd.core.common.base import IN_BLOB, Prose
from agentflowd.core.model.facts import SkillPin, TroubleKind
from agentflowd.core.model.field_types import Lane, Scope
from agentflowd.core.model.plan import Plan
from agentflowd.core.model.policy import Policy, Route
from agentflowd.core.model.reasons import Reason


class Approval(Value):
    """One revision of what the owner approved."""

    plan: Plan
    policy: Policy
    git_dir: str
    checkout: str
    base: str
    target: str | None  # The branch that was current, which `land` moves.
    path: str
    skills: dict[str, SkillPin] = Field(default_factory=dict)
    source: str | None = None  # The graph's own name for the root. None: a plan file.

    @property
    def digest(self) -> str:
        return digest(self)

    @property
    def effective_policy(self) -> Policy:
        """A plan's own `setup` and `verify` win; an empty one turns the policy's off."""
        own = {key: getattr(self.plan, key) for key in ("setup", "verify")}
        return self.policy.model_copy(
            update={k: v or None for k, v in own.items() if v is not None}
        )


class Grant(Value):
    """All that one launch was authorised with."""

    route: Route
    runner: str
    base: str
    commit: str | None  # What a review must give its verdict on.
    contract: str
    contract_digest: str
    handoff: str
    snapshot: str
    session: str
    resume: str | None
    home: str
    acceptance_ids: tuple[str, ...]
    skills: tuple[SkillPin, ...]
    timeout: float
    hosted: bool


class Clash(Value):
    """A task's earlier work, in conflict with what the owner has committed since its base."""

    work: str
    base: str
    tip: str


class Work(Value):
    """A kept commit. Its first parent is `base`, so the two differ by the task's whole work."""

    commit: str
    base: str
    ref: str
    paths: Annotated[tuple[str, ...], *IN_BLOB] = ()
    # Of a merge or a revert: the paths that it should change, and that the agent left as in `base`.
    left_as_before: Annotated[tuple[str, ...], *IN_BLOB] = ()
    # New files that git ignores. They are on `ref`, in a child of `commit`.
    ignored: Annotated[tuple[str, ...], *IN_BLOB] = ()
    resolves: Clash | None = None


ChoreKind = Literal["merge", "revert"]


class Chore(Value):
    """What git should do for a task that the daemon added."""

    kind: ChoreKind
    source: str
    fork: str | None = None  # Of a merge: the commit that the root's own commits build on.


class Finding(Value):
    text: str
    severity: str = ""
    place: str = ""
    reproduce: str | None = None
    disposition: (
        Literal["reproduced", "taken-on-trust", "not-reproduced", "could-not-run"] | None
    ) = None
    output: str = ""

    @property
    def accepted(self) -> bool:
        return self.disposition in ("reproduced", "taken-on-trust")


class Verdict(Value):
    launch: str
    commit: str
    approves: bool
    findings: Annotated[tuple[Finding, ...], *IN_BLOB] = ()


class Report(Value):
    """What a writer says of its accepted result. It proves nothing by itself."""

    summary: str = ""
    evidence: dict[str, str] = Field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    risks: tuple[str, ...] = ()


_WITHOUT_THE_WORK = {
    "fails": "fails without the work",
    "passes": "passes without the work too",
    "no-test": "runs no test without the work",
    "no-verdict": "could not start or finish without the work, which shows nothing",
    "other-tests": "fails without the work, but the tests that fail there do not run with it",
    "not-tried": "was not tried without the work",
}


class Contrast(Value):
    """How a check that passes with the work went without it."""

    finding: Literal["fails", "passes", "no-test", "no-verdict", "other-tests", "not-tried"]
    tests: Annotated[tuple[str, ...], *IN_BLOB] = ()  # Some that fail there, and pass now.
    output: Prose = ""

    @property
    def fails(self) -> bool:
        return self.finding == "fails"

    def __str__(self) -> str:
        return _WITHOUT_THE_WORK[self.finding]


DoubtKind = Literal["files-unnamed", "nothing-fails", "tests-lost", "tests-changed", "resolution"]


class Doubt(Value):
    """Why passing checks are not enough for some work."""

    kind: DoubtKind
    subjects: Annotated[tuple[str, ...], *IN_BLOB] = ()  # Tests, or paths.


class Counts(Value):
    passed: int
    failed: int = 0
    skipped: int = 0


class Evidence(Value):
    """Who saw a row pass or fail, on which commit, in which lane and scope."""

    row: str
    commit: str
    passed: bool = True
    seen_by: Literal["daemon", "review", "owner", "ci"]
    lane: Lane
    scope: Scope
    final: bool = False
    flaky: bool = False
    tests: Counts | None = None  # None: they were not counted.
    note: Prose = ""

    def __str__(self) -> str:
        outcome = "passed" if self.passed else "failed"
        seen = f"seen by {self.seen_by}, {self.lane}, {self.scope}"
        return f"Row {self.row} {outcome} on {self.commit[:12]} ({seen}). {self.note}".strip()


class Decision(Value):
    """Who decided something, and where that decision can be looked up."""

    by: Prose
    reference: Prose = ""
    reason: Prose = ""

    @property
    def has_grounds(self) -> bool:
        return bool(self.reason.strip() or self.reference.strip())

    def __str__(self) -> str:
        details = "; ".join(filter(None, (self.reference, self.reason)))
        return f"{self.by} ({details})" if details else self.by


class Waiver(Value):
    decision: Decision
    at: float


class BudgetRevision(Value):
    earlier_cap: int
    cap: int
    launches: int
    decision: Decision
    at: float


class Request(Value):
    id: str
    reason: Reason
    message: str
    task: str | None
    topic: str | None  # At most one request is open on a topic. None: it parks its task.
    at: float


class Hold(Value):
    """Why a provider or a route takes no launch for now."""

    kind: TroubleKind
    route: str
    since: float
    until: float | None  # None: until its request is closed.


class Replay(Value):
    """The root's commits, made again on a commit of the owner's branch."""

    former: str  # The staging branch before.
    onto: str
    copies: Annotated[dict[str, str], *IN_BLOB] = Field(default_factory=dict)


class Delivery(Value):
    """Staged commits that were put on a branch, where their owner may rewrite them."""

    commits: Annotated[tuple[str, ...], *IN_BLOB]
    onto: str  # The branch before.
    squashed_at: str | None = None  # The author date of the one commit that they became.


class Landing(Value):
    """A checked commit that the staging branch is about to move to."""

    head: str
    commits: dict[str, str | None]  # By task. None: the tip had its work already.
    replay: Replay | None = None  # With one, the head replaces the branch's history.


Flaw = Literal["unapproved", "awaited", "changed", "closed-by-hand", "reopened-by-hand"]
