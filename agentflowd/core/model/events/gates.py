"""Events of gates."""

from typing import Annotated

from agentflowd.core.common.base import IN_BLOB, Prose
from agentflowd.core.model import task_graph
from agentflowd.core.model.events import Event
from agentflowd.core.model.gate_state import Watch
from agentflowd.core.model.stages import Watching
from agentflowd.core.model.state import Root
from agentflowd.core.model.workflow_runs import Observation


def work_before(root: Root, gate: str) -> tuple[str, ...]:
    needed = (root.tasks[name] for name in task_graph.reachable(root.index.needs, gate))
    return tuple(commit for task in needed for commit in task.landed)


class GateOpened(Event):
    """The gate is pinned, or looks again at the commit that it was pinned to."""

    task: str
    commit: str

    def apply(self, root: Root, at: float) -> None:
        task, watch = root.tasks[self.task], root.gates.get(self.task)
        assert task.spec.ci
        if not watch or watch.receipt or (watch.commit, watch.ci) != (self.commit, task.spec.ci):
            order = 1 + max((other.order for other in root.gates.values()), default=0)
            failures = watch.failures if watch else []
            covers = work_before(root, self.task)
            watch = Watch(task.spec.ci, self.commit, order, covers, failures=failures)
        watch.pushed, watch.deadline = False, at + watch.ci.deadline
        root.gates[self.task] = watch
        root.move(task, Watching())


class GatePushed(Event):
    task: str
    repository: Prose
    pull: int | None = None

    def apply(self, root: Root, at: float) -> None:
        watch = root.gates[self.task]
        watch.repository, watch.pull = self.repository, self.pull
        watch.pushed, watch.pushed_at, watch.deadline = True, at, at + watch.ci.deadline


class GateObserved(Event):
    task: str
    observation: Annotated[Observation, *IN_BLOB]

    def apply(self, root: Root, at: float) -> None:
        root.gates[self.task].seen = self.observation


class GatePassed(Event):
    """What was last observed becomes the gate's receipt."""

    task: str

    def apply(self, root: Root, at: float) -> None:
        root.gates[self.task].receipt = root.gates[self.task].seen
        root.stir()  # The owner's `ci watch` may bring the pass to a halted root.


class GateFailed(Event):
    """What was last observed stays on record, whatever happens next."""

    task: str

    def apply(self, root: Root, at: float) -> None:
        watch = root.gates[self.task]
        assert watch.seen
        watch.failures.append(watch.seen)
        root.tasks[self.task].result = "failed"
        root.note(self.task, f"CI failed on {watch.seen.subject}. {watch.seen.summary}")


class GateHeld(Event):
    task: str

    def apply(self, root: Root, at: float) -> None:
        root.gates[self.task].deadline = None


class TriageNamed(Event):
    task: str
    triage: str

    def apply(self, root: Root, at: float) -> None:
        root.gates[self.task].triage = self.triage


class SuccessorNamed(Event):
    task: str
    successor: str

    def apply(self, root: Root, at: float) -> None:
        root.gates[self.task].successor = self.successor
