"""What the daemon's own runs of a check mean."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from agentflowd.core import attempts, evidence, requests, review, rows
from agentflowd.core.events import Events
from agentflowd.core.events.root import BaselineSettled
from agentflowd.core.events.tasks import Flaked
from agentflowd.core.facts import CommandRun
from agentflowd.core.rows import PlacedRow
from agentflowd.core.state import Root, Task
from agentflowd.core.text import fenced


@dataclass(frozen=True, slots=True)
class Order:
    """A command, and where it runs."""

    command: str
    runner: str
    hosted: bool = False


@dataclass(frozen=True, slots=True)
class Trial:
    """The runs of one command on one tree."""

    command: str
    runs: tuple[CommandRun, ...] = ()

    @property
    def failures(self) -> list[CommandRun]:
        return [run for run in self.runs if not run.passed]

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

    def then(self, run: CommandRun) -> "Trial":
        return Trial(self.command, (*self.runs, CommandRun(status=0) if run.passed else run))

    def account(self) -> str:
        run = self.failures[-1]
        how = {
            "exited": f"exited with status {run.status}",
            "timed-out": "ran out of time",
            "not-started": "could not be started",
            "setup-failed": "did not run, because `setup` failed",
        }[run.ending]
        output = f" Its output ends:\n\n{fenced(run.output)}" if run.output.strip() else ""
        return f"`{self.command}` {how}.{output}"


def order_for(root: Root, row: PlacedRow) -> Order:
    return Order(row.command, root.runner_of(row.task), row.hosted)


def could_not_run(trial: Trial, changed: Collection[str]) -> bool:
    """Whether the machine failed, not the work: no spawn, or a program that was missing anyway."""
    run = trial.failures[-1]
    if run.ending == "setup-failed":
        return not run.base_sets_up
    if run.could_not_execute:
        complaint = run.output.strip().rpartition("\n")[2]
        named = {word.strip(":'\"").rpartition("/")[2] for word in complaint.split()}
        return named.isdisjoint(path.rpartition("/")[2] for path in changed)
    return run.ending == "not-started"


def note_flakes(task: Task, trials: Sequence[Trial]) -> Events:
    yield from (Flaked(task=task.id, command=trial.command) for trial in trials if trial.flaky)


def record_passes(root: Root, task: Task, commit: str, trials: Sequence[Trial]) -> Events:
    flaky = {trial.command for trial in trials if trial.flaky}
    for row in rows.task_checks(root, task):
        yield evidence.observed(row, commit, seen_by="daemon", flaky=row.command in flaky)


def blame(root: Root, task: Task, trials: Sequence[Trial], *, merged: bool = False) -> Events:
    """Some of these failed. Ask the owner if none could run; else tell the writer."""
    failed = [trial for trial in trials if not trial.passed]
    real = [trial for trial in failed if not could_not_run(trial, task.kept.paths)]
    accounts = "\n\n".join(trial.account() for trial in (real or failed)[:5])
    if not real:
        message = f"A check could not run, so nothing is charged. {accounts}"
        yield from requests.park(root, task, "check-could-not-run", message)
    elif merged:
        feedback = f"The work failed once merged with what had landed meanwhile. {accounts}"
        yield from attempts.send_back(
            root, task, "failed-once-merged", feedback, fails_approach=False
        )
    else:
        yield from attempts.send_back(root, task, "check-failed", f"A check failed. {accounts}")


def task_checked(root: Root, task: Task, trials: Sequence[Trial]) -> Events:
    yield from note_flakes(task, trials)
    if all(trial.passed for trial in trials):
        yield from review.open_if_needed(root, task)
    else:
        yield from blame(root, task, trials)


def baseline_checked(root: Root, trial: Trial) -> Events:
    if trial.passed:
        yield BaselineSettled(passed=True)
    else:
        message = (
            "The base commit fails before any agent has touched it. Mend the machine or the "
            f"policy, or proceed if the plan's first task mends this. {trial.account()}"
        )
        yield from requests.ask(root, "baseline", message)
