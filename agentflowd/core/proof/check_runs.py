"""The runs of one command on one tree, and when they amount to a pass."""

from dataclasses import dataclass, field, replace

from agentflowd.core.common.text import quoting
from agentflowd.core.model import CommandRun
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
