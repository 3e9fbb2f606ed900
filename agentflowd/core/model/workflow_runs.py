"""GitHub's workflow runs and pull requests, and what was found of them for one commit."""

from collections.abc import Sequence
from typing import Literal, Self, get_args

from agentflowd.core.common import Value

# The first state that any workflow is in is the state of the whole observation.
State = Literal[
    "failed", "drifted", "duplicate", "deadline", "unavailable", "missing", "pending", "passed"
]

_UNFINISHED = ("queued", "in_progress", "waiting", "requested", "pending")
_BROKEN = ("failure", "timed_out", "startup_failure")
_WITHOUT_VERDICT = ("cancelled", "neutral", "stale")


class WorkflowRun(Value):
    """One attempt of a workflow run. A re-run keeps the id and raises the attempt."""

    id: int
    attempt: int = 1
    workflow_id: int
    path: str
    name: str = ""
    event: str
    branch: str = ""
    commit: str
    status: str | None
    conclusion: str | None
    url: str

    @property
    def state(self) -> State:
        # "action_required" waits for a maintainer to let it start.
        if self.status in _UNFINISHED or self.conclusion == "action_required":
            return "pending"
        if self.status == "completed" and self.conclusion == "success":
            return "passed"
        if self.status == "completed" and self.conclusion in _BROKEN + _WITHOUT_VERDICT:
            return "failed"
        return "unavailable"

    @property
    def broken(self) -> bool:
        """The code is at fault, as it is not when someone cancels the run."""
        return self.state == "failed" and self.conclusion in _BROKEN

    @property
    def is_for_a_pull(self) -> bool:
        return self.event in ("pull_request", "pull_request_target")

    @property
    def trigger(self) -> tuple[str, str]:
        return self.event, self.branch

    def belongs_to(self, workflow: str) -> bool:
        return workflow in (
            self.path,
            self.path.rpartition("/")[2],
            str(self.workflow_id),
            self.name,
        )


class Pull(Value):
    number: int
    node_id: str
    url: str
    head: str
    base: str  # The branch that it would be merged into.
    state: Literal["open", "closed", "merged", "unknown"]
    draft: bool = False


class WorkflowFinding(Value):
    """What is known of one required workflow."""

    workflow: str
    state: State
    detail: str = ""
    runs: tuple[WorkflowRun, ...] = ()

    def agrees_on(self, state: State) -> bool:
        """Then it does not matter which of a duplicate's runs counts."""
        verdicts = {(run.path, run.state) for run in self.runs}
        ended = self.state not in ("pending", "deadline")
        return ended and len(verdicts) == 1 and self.runs[0].state == state

    def at_deadline(self) -> Self:
        late = {"state": "deadline", "detail": f"still {self.state}: {self.detail}"}
        return self.model_copy(update=late) if self.state in ("missing", "pending") else self

    def awaiting_pull_run(self) -> Self:
        if not self.agrees_on("passed") or any(run.is_for_a_pull for run in self.runs):
            return self
        detail = f"passed for the {self.runs[0].event}; the pull request may yet start a run"
        return self.model_copy(update={"state": "pending", "detail": detail})


class Observation(Value):
    repository: str
    commit: str
    pull: int | None = None
    findings: tuple[WorkflowFinding, ...] = ()
    head: str | None = None  # The pull request's, when it is one that it should not have.
    expired: bool = False  # There is no point in waiting any longer.

    def awaiting_pull_runs(self) -> Self:
        findings = (finding.awaiting_pull_run() for finding in self.findings)
        return self.model_copy(update={"findings": tuple(findings)})

    def at_deadline(self) -> Self:
        findings = tuple(finding.at_deadline() for finding in self.findings)
        return self.model_copy(update={"findings": findings, "expired": True})

    def drifted(self, workflows: Sequence[str], head: str) -> Self:
        drifted = self._all(workflows, "drifted", f"the pull request's head is {head[:12]}")
        return drifted.model_copy(update={"head": head})

    def unavailable(self, workflows: Sequence[str], cause: str) -> Self:
        return self._all(workflows, "unavailable", cause)

    def _all(self, workflows: Sequence[str], state: State, detail: str) -> Self:
        findings = (
            WorkflowFinding(workflow=name, state=state, detail=detail) for name in workflows
        )
        return self.model_copy(update={"findings": tuple(findings)})

    @property
    def state(self) -> State:
        states = {finding.state for finding in self.findings}
        return next((state for state in get_args(State) if state in states), "unavailable")

    @property
    def settled(self) -> bool:
        """Only a person can change the answer now."""
        return self.state not in ("unavailable", "missing", "pending")

    @property
    def runs(self) -> list[WorkflowRun]:
        return list(dict.fromkeys(run for finding in self.findings for run in finding.runs))

    @property
    def all_green(self) -> bool:
        return bool(self.findings) and all(finding.agrees_on("passed") for finding in self.findings)

    @property
    def failed_runs(self) -> list[WorkflowRun]:
        red = (f for f in self.findings if f.state == "failed" or f.agrees_on("failed"))
        return list(dict.fromkeys(run for f in red for run in f.runs if run.state == "failed"))

    @property
    def broken_runs(self) -> list[WorkflowRun]:
        return [run for run in self.failed_runs if run.broken]

    @property
    def gist(self) -> object:
        """What it says, without the wording."""
        return self.head, [(finding.state, finding.runs) for finding in self.findings]

    @property
    def subject(self) -> str:
        pull = f", pull request {self.pull}" if self.pull else ""
        return f"{self.commit} ({self.repository}{pull})"

    @property
    def summary(self) -> str:
        return "; ".join(
            f"{finding.workflow}: {finding.state}"
            + (f" ({finding.detail})" if finding.detail else "")
            for finding in self.findings
        )
