"""What the daemon's own runs of a check mean."""

from collections.abc import Collection, Mapping, Sequence

from agentflowd.core.flow import attempts, requests
from agentflowd.core.model import Events, Reason, Root, Task
from agentflowd.core.model.events.proof import Contrasted, EvidenceRecorded
from agentflowd.core.model.events.root import BaselineSettled, BaseSetUp
from agentflowd.core.model.events.tasks import Doubted, Flaked
from agentflowd.core.model.records import Counts, Doubt
from agentflowd.core.proof import doubts, evidence, fails_without, ignored_files, review, rows
from agentflowd.core.proof.check_runs import Order, Trial
from agentflowd.core.proof.rows import PlacedRow

_MOST_FLAKY_TESTS = 20


def order_for(root: Root, row: PlacedRow) -> Order:
    # `verify` may have no test to run yet, also where a plan has made a row of it, as `do` does.
    stands_in = row.command == root.approval.policy.verify and not root.policy.verify
    is_verify = row.is_verify or stands_in
    return Order(row.command, root.runner_of(row.task), row.hosted, needs_tests=not is_verify)


def own_orders(root: Root, task: Task) -> list[Order]:
    return [order_for(root, row) for row in rows.task_checks(root, task)]


def verifying(root: Root) -> list[Order]:
    return [Order(root.policy.verify, root.policy.runner)] if root.policy.verify else []


def may_seal(root: Root, order: Order, commit: str, *, may_land: bool) -> bool:
    """Only `verify` fills the build caches, also where a plan has made a row of it."""
    is_verify = order.command == (root.policy.verify or root.approval.policy.verify)
    return is_verify and not order.hosted and (may_land or commit == root.tip)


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
    for trial in {trial.command: trial for trial in trials if trial.flaky}.values():
        tests = sorted(seen.failed) if (seen := trial.failures[0].tests) else []
        yield Flaked(task=task.id, command=trial.command, tests=tuple(tests[:_MOST_FLAKY_TESTS]))


def observed(row: PlacedRow, commit: str, trial: Trial, *, final: bool = False) -> EvidenceRecorded:
    tests = trial.tests and Counts(**{k: len(v) for k, v in trial.tests if k != "broken"})
    how = {"passed": trial.passed, "flaky": trial.flaky, "tests": tests}
    return evidence.observed(row, commit, seen_by="daemon", final=final, **how)


def record_passes(root: Root, task: Task, commit: str, trials: Sequence[Trial]) -> Events:
    by_command = {trial.command: trial for trial in trials}
    for row in rows.task_checks(root, task):
        yield observed(row, commit, by_command[row.command])


def blame(root: Root, task: Task, trials: Sequence[Trial], *, merged: bool = False) -> Events:
    """Some of these failed. Ask the owner if none could run; else tell the writer."""
    failed = [trial for trial in trials if not trial.passed]
    written = (*task.kept.paths, *task.kept.ignored)
    real = [trial for trial in failed if not could_not_run(trial, written)]
    accounts = "\n\n".join(dict.fromkeys(trial.account() for trial in (real or failed)[:5]))
    accounts = ignored_files.added_to(accounts, task.kept)
    if not real:
        message = f"A check could not run, so nothing is charged. {accounts}"
        yield from requests.park(root, task, Reason.CHECK_COULD_NOT_RUN, message)
    elif merged:
        feedback = f"The work failed once merged with what had landed meanwhile. {accounts}"
        yield from attempts.send_back(
            root, task, "failed-once-merged", feedback, fails_approach=False
        )
    else:
        yield from attempts.send_back(root, task, "check-failed", f"A check failed. {accounts}")


def doubts_about(
    task: Task, trials: Sequence[Trial], without: Mapping[str, Trial], lost: Collection[str]
) -> tuple[Doubt, ...]:
    contrasts = [fails_without.of(trial, without.get(trial.command)) for trial in trials]
    return tuple(doubts.found(task, contrasts, lost))


def task_checked(
    root: Root,
    task: Task,
    trials: Sequence[Trial],
    without: Mapping[str, Trial],
    lost: Collection[str],
) -> Events:
    """`without` has the trials without the work, by command."""
    yield from note_flakes(task, trials)
    if not all(trial.passed for trial in trials):
        yield from blame(root, task, trials)
        return
    by_command = {trial.command: trial for trial in trials}
    for row in rows.task_checks(root, task):
        found = fails_without.of(by_command[row.command], without.get(row.command))
        yield Contrasted(row=row.key, contrast=found)
    if found_doubts := doubts_about(task, trials, without, lost):
        yield Doubted(task=task.id, doubts=found_doubts)
    yield from review.open_if_needed(root, task)


def waits_for_baseline(root: Root, task: Task) -> bool:
    """A failure of the base must not be blamed on work. A sync may be what mends it."""
    return not (root.baseline_proven or task.chore)


def baseline_checked(root: Root, trial: Trial, *, only_setup: bool = False) -> Events:
    if trial.passed:
        yield BaseSetUp() if only_setup else BaselineSettled(passed=True)
    else:
        message = (
            "The base commit fails without any agent's work. Mend the machine or the "
            f"policy, or proceed if the plan's first task mends this. {trial.account()}"
        )
        yield from requests.ask(root, Reason.BASELINE, message)
