"""Events that take a task from its claim to the staging branch."""

from typing import Annotated, Literal

from agentflowd.core.common.base import IN_BLOB, Prose
from agentflowd.core.model.events import Event
from agentflowd.core.model.field_types import Axis
from agentflowd.core.model.plan import TaskSpec
from agentflowd.core.model.records import Chore, Decision, Doubt, Landing, Report, Verdict, Work
from agentflowd.core.model.stages import (
    Checking,
    Claiming,
    Closing,
    Disposition,
    Drafting,
    Native,
    Queued,
    Reviewing,
    Running,
    Waiting,
    is_finished,
)
from agentflowd.core.model.state import Root
from agentflowd.core.model.task_state import Task

Setback = Literal[
    "check-failed",
    "outside-writes",
    "conflict-markers",
    "link-leaves-repository",
    "no-result",
    "empty-diff",
    "worker-failed",
    "timeout",
    "changes-requested",
    "merge-conflict",
    "failed-once-merged",
]


class TaskAdded(Event):
    task: str
    spec: Annotated[TaskSpec, *IN_BLOB]
    chore: Chore | None = None
    before: tuple[str, ...] = ()  # Tasks that now wait for it.

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task] = Task(self.spec, planned=False, chore=self.chore)
        for name in self.before:
            root.tasks[name].after.append(self.task)
        if self.chore and self.chore.kind == "revert":
            root.mendings += 1
        root.reindex()
        root.stir()


class DraftStarted(Event):
    task: str

    def apply(self, root: Root, at: float) -> None:
        root.move(root.tasks[self.task], Drafting())


class ClaimIntended(Event):
    task: str
    generation: int
    actor: str
    launch: str | None

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        task.generation, task.actor = self.generation, self.actor
        root.move(task, Claiming(launch=self.launch))


class ClaimConfirmed(Event):
    task: str

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        assert isinstance(task.stage, Claiming)
        root.move(task, Running(launch=task.stage.launch) if task.stage.launch else Native())


class WorkKept(Event):
    task: str
    work: Work

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].work = self.work


class WorkSubmitted(Event):
    """A valid result, with a diff that stays within its boundary."""

    task: str
    report: Annotated[Report, *IN_BLOB]
    judge_changes: Annotated[tuple[str, ...], *IN_BLOB] = ()

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        task.report, task.judge_changes, task.verdicts = self.report, self.judge_changes, {}
        task.doubts, task.cleared_by = (), None
        root.move(task, Checking())


class TaskReleased(Event):
    """The claim is over, and the task waits for another. Its work stays."""

    task: str

    def apply(self, root: Root, at: float) -> None:
        leave_queue(root, self.task)
        root.move(root.tasks[self.task], Waiting())


class SentBack(Event):
    task: str
    setback: Setback
    feedback: Prose
    fails_approach: bool

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        task.feedback, task.result = self.feedback, "failed"
        if self.setback == "changes-requested":
            task.review_rounds += 1
        if self.fails_approach:
            ApproachFailed(approach=task.approach).apply(root, at)
        TaskReleased(task=self.task).apply(root, at)


class ApproachFailed(Event):
    approach: str

    def apply(self, root: Root, at: float) -> None:
        root.failures[self.approach] = root.failures.get(self.approach, 0) + 1
        if root.failures[self.approach] > 1:
            root.repeated_approaches += 1


class ApproachDecided(Event):
    approach: str
    decision: Decision

    def apply(self, root: Root, at: float) -> None:
        root.failures.pop(self.approach, None)
        root.note(None, f"Approach {self.approach} may be tried again, by {self.decision}.")


class Guided(Event):
    """The owner's words for the task's next writers, and more paths that they may change."""

    task: str
    text: Prose = ""
    allow: Annotated[tuple[str, ...], *IN_BLOB] = ()

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        if self.text:
            task.guidance.append(self.text)
        task.allowed += self.allow
        if self.allow:
            root.note(self.task, f"The owner also allows writes to {', '.join(self.allow)}.")


class AllowanceEnded(Event):
    task: str

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].allowed = []


class Flaked(Event):
    task: str
    command: Prose
    tests: Annotated[tuple[str, ...], *IN_BLOB] = ()

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        task.flaky = list(dict.fromkeys((*task.flaky, self.command)))
        task.flaky_tests = list(dict.fromkeys((*task.flaky_tests, *self.tests)))


class Doubted(Event):
    """All that now speaks against the task's work."""

    task: str
    doubts: tuple[Doubt, ...]

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        task.doubts, task.cleared_by, task.verdicts = self.doubts, None, {}


class ReviewOpened(Event):
    task: str

    def apply(self, root: Root, at: float) -> None:
        root.move(root.tasks[self.task], Reviewing())


class VerdictGiven(Event):
    task: str
    axis: Axis
    verdict: Verdict

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].verdicts[self.axis] = self.verdict


class TaskQueued(Event):
    task: str
    cleared_by: Literal["review", "owner"] | None = None

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].cleared_by = self.cleared_by
        root.move(root.tasks[self.task], Queued())


class BatchFormed(Event):
    tasks: tuple[str, ...]

    def apply(self, root: Root, at: float) -> None:
        root.batch = self.tasks


class BatchFailed(Event):
    tasks: tuple[str, ...]

    def apply(self, root: Root, at: float) -> None:
        root.batch, root.suspects = (), self.tasks


class LandingIntended(Event):
    landing: Landing

    def apply(self, root: Root, at: float) -> None:
        root.batch, root.landing = (), self.landing


class TipMoved(Event):
    """Where the staging branch now is. Any intended landing is over."""

    commit: str

    def apply(self, root: Root, at: float) -> None:
        intended = root.landing.head if root.landing else None
        if self.commit not in (root.tip, intended):
            root.unverified = True
        root.tip, root.batch, root.landing = self.commit, (), None


class TaskFinished(Event):
    task: str
    commit: str | None = None  # None: it had nothing to land.
    account: Prose

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        if self.commit:
            task.landed.append(self.commit)
            root.staged.append(self.commit)
        task.result, task.feedback = "passed", ""
        leave_queue(root, self.task)
        root.move(task, Closing(entry=root.note(self.task, self.account, closes=True)))


class TaskDropped(Event):
    task: str
    disposition: Disposition
    decision: Decision

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        task.decision = self.decision
        leave_queue(root, self.task)
        text = f"{self.disposition.capitalize()} by {self.decision}."
        entry = root.note(self.task, text, closes=True)
        root.move(task, Closing(entry=entry, disposition=self.disposition))
        root.stir()


class TaskReopened(Event):
    """The task starts over from the staging tip; its earlier commits stay on their refs."""

    task: str
    feedback: Prose = ""

    def apply(self, root: Root, at: float) -> None:
        task = root.tasks[self.task]
        if task.result == "passed":
            task.work = None
        task.feedback, task.result, task.decision, task.review_rounds = self.feedback, None, None, 0
        if is_finished(task.stage):
            root.note(self.task, f"Reopened. {self.feedback}", reopens=True)
        TaskReleased(task=self.task).apply(root, at)
        root.stir()


class WorkLost(Event):
    """The repository no longer has the task's kept commit."""

    task: str

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].work = None
        TaskReleased(task=self.task).apply(root, at)


class WorkWithdrawn(Event):
    """The task's landed commits are being reverted."""

    task: str

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].landed = []


def leave_queue(root: Root, task: str) -> None:
    if task in root.batch:
        root.batch = ()
    root.suspects = tuple(name for name in root.suspects if name != task)
