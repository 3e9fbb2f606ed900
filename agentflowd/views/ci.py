"""What CI says, and where a gate stands."""

from collections.abc import Iterable

from agentflowd.core.ci import gate_repair
from agentflowd.core.model import Event, Root, Task, workflow_runs
from agentflowd.core.model.events import gates
from agentflowd.views.base import NOT_PROVEN, Spoken, table


class CiReport(Spoken):
    state: workflow_runs.State
    settled: bool  # Waiting longer will not change the state.
    repository: str
    commit: str
    pull: int | None
    workflows: tuple[workflow_runs.WorkflowFinding, ...]
    gate: str | None = None
    replay: bool = False  # The gate had passed already, and its receipt still fits.

    def lines(self) -> Iterable[str]:
        gate = f"gate {self.gate}, " if self.gate else ""
        pull = f"#{self.pull}" if self.pull else ""
        replay = " (as its receipt says)" if self.replay else ""
        yield f"{self.state}{replay}: {gate}{self.repository}{pull} at {self.commit}"
        yield from table([(each.state, each.workflow, each.detail) for each in self.workflows])


def report(
    seen: workflow_runs.Observation, gate: str | None = None, *, replay: bool = False
) -> CiReport:
    # A gate takes a duplicate whose runs all passed.
    state: workflow_runs.State = "passed" if gate and seen.all_green else seen.state
    return CiReport(
        state=state,
        settled=seen.settled or seen.expired,
        repository=seen.repository,
        commit=seen.commit,
        pull=seen.pull,
        workflows=seen.findings,
        gate=gate,
        replay=replay and state == "passed",
        exit_status=0 if state == "passed" else NOT_PROVEN,
    )


def why(root: Root, task: Task) -> str:
    watch = root.gates[task.id]
    commit = watch.commit[:12]
    if watch.receipt:
        return f"CI passed on {commit}" + (", after a failure" if watch.failures else "")
    if gate_repair.is_under_way(root, task.id):
        return f"CI failed on {commit}; waits for {watch.successor or watch.triage}"
    if not watch.pushed:
        return f"{commit} is about to be pushed"
    return f"waits for CI on {commit}" + (f": {watch.seen.summary}" if watch.seen else "")


def news(event: Event) -> str | None:
    match event:
        case gates.GatePushed():
            pull = f"#{event.pull}" if event.pull else ""
            return f"pushed to {event.repository}{pull}; waits for CI"
        case gates.GateObserved() if event.observation.settled:
            return event.observation.summary
    return None
