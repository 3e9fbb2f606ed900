"""The runs of one command on one tree, and when they amount to a pass."""

from dataclasses import dataclass, field, replace

from agentflowd.core.common.text import quoting
from agentflowd.core.model import CommandRun, Root
from agentflowd.core.model.facts import Outcomes


@dataclass(frozen=True, slots=True)
class Order:
    """A command, and where it runs."""

    command: str
    runner: str
    hosted: bool = False
    # It changes what the runs mean, not how they go, so `verify` and a row can share theirs.
    needs_tests: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Trial:
    command: str
    runs: tuple[CommandRun, ...] = ()
    needs_tests: bool = False  # A test runner that passes no test is then a failure.

    @property
    def failures(self) -> list[CommandRun]:
        return [run for run in self.runs if not run.passed or (self.needs_tests and run.is_empty)]

    @property
    def passed(self) -> bool:
        """At once, or twice over after one failure."""
        return len(self.failures) < 2 and len(self.runs) >= 1 + 2 * len(self.failures)

    @property
    def flaky(self) -> bool:
        return self.passed and bool(self.failures)

    @property
    def settled(self) -> bool:
        return self.passed or len(self.failures) >= 2

    @property
    def tests(self) -> Outcomes | None:
        return self.runs[-1].tests

    def then(self, run: CommandRun) -> "Trial":
        kept = run.model_copy(update={"output": ""}) if run.passed and not run.is_empty else run
        return replace(self, runs=(*self.runs, kept))

    def account(self) -> str:
        run = self.failures[-1]
        how = {
            "exited": f"exited with status {run.status}",
            "timed-out": "ran out of time",
            "not-started": "could not be started",
            "setup-failed": "did not run, because `setup` failed",
        }[run.ending]
        if run.passed and run.tests:
            how = "skipped every test" if run.tests.skipped else "ran no test that passed"
        return quoting(f"`{self.command}` {how}.", run.output)


@dataclass(frozen=True, slots=True)
class Known:
    """A trial, with the root's counts from when it began."""

    trial: Trial
    mendings: int
    interventions: int

    @property
    def tests(self) -> int:
        return sum(len(run.tests.passed) for run in self.trial.runs if run.tests)

    def recalled(self, root: Root, order: Order, *, failure: bool) -> Trial:
        """The runs that still count. A settled failure does only where `failure` asks for it.

        Whatever the owner does may have ended a failure, and one without the work is proof.
        """
        judged = replace(self.trial, needs_tests=order.needs_tests)
        holds = self.mendings == root.mendings
        if not judged.passed:
            has_run = self.trial.runs[-1].ending in ("exited", "timed-out")
            holds &= self.interventions == root.interventions
            holds &= (failure and has_run) or not (self.trial.settled or failure)
        return self.trial if holds else Trial(order.command)
