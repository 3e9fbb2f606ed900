"""Fails without, passes with: a check is believed only if it could have failed.

"Without the work" is the base plus only the work's changes to tests.
"""

from collections.abc import Iterable, Sequence

from agentflowd.core.common.text import abridged
from agentflowd.core.model import CommandRun
from agentflowd.core.model.facts import Outcomes
from agentflowd.core.model.records import Contrast
from agentflowd.core.proof.check_runs import Trial

_KEPT_CHARS = 4000
_MOST_NAMED = 20


def of(real: Trial, without: Trial | None) -> Contrast:
    """`real` has passed."""
    if not without:
        return Contrast(finding="not-tried")
    run = without.runs[-1]
    if any(each.passed for each in without.runs):
        return Contrast(finding="no-test" if _ran_nothing(run) else "passes")
    output = abridged(run.output.strip(), _KEPT_CHARS)
    if not _has_ended(run):
        return Contrast(finding="no-verdict", output=output)
    if _ran_nothing(run):
        return Contrast(finding="no-test", output=output)
    failed, now = run.tests.failed if run.tests else frozenset(), real.tests
    mended = sorted(failed & now.passed) if now else []
    if (failed and not mended) or (run.tests and not now):
        return Contrast(finding="other-tests", output=output)
    return Contrast(finding="fails", tests=tuple(mended[:_MOST_NAMED]), output=output)


def may_be_a_flake(without: Trial) -> bool:
    """Tests that do not even load or build need not fail twice."""
    run = without.runs[-1]
    has_failed = _has_ended(run) and not (run.passed or _ran_nothing(run))
    return has_failed and not (run.tests and run.tests.broken)


def lost_tests(on_base: Iterable[Outcomes], trials: Iterable[Trial]) -> set[str]:
    """Those that ran on the base, and are now gone or skipped. The trials have passed."""
    before, now = _joined(on_base), _joined(trial.tests for trial in trials)
    with_cases = {name.partition("[")[0] for name in now.passed}  # Newly parametrised.
    unheeded = before.passed & now.failed - before.failed
    gone = before.ran - now.ran - with_cases
    return {*gone, *(f"{name} (it fails, yet the command passes)" for name in unheeded)}


def are_steady(names: Iterable[str], runs: Sequence[Outcomes]) -> bool:
    """Each ran twice, so it is no test whose name differs from run to run."""
    return all(sum(name in run.passed for run in runs) > 1 for name in names)


def keeps_every_test(before: Outcomes, trial: Trial) -> bool:
    """None is lost, and none is newly skipped. The trial has passed."""
    skipped = trial.tests.skipped if trial.tests else frozenset()
    return skipped <= before.skipped and not lost_tests([before], [trial])


def never_run(on_base: Iterable[Outcomes], trials: Iterable[Trial]) -> set[str]:
    """New tests, if all are skipped. Their imports alone make a check fail without the work."""
    before, now = _joined(on_base), _joined(trial.tests for trial in trials)
    new = now.skipped - now.ran - before.skipped - before.ran
    return set() if now.passed - before.passed else {f"{name} (new, and skipped)" for name in new}


def _joined(several: Iterable[Outcomes | None]) -> Outcomes:
    known = list(filter(None, several))
    return Outcomes.model_construct(
        passed=frozenset[str]().union(*(each.passed for each in known)),
        failed=frozenset[str]().union(*(each.failed for each in known)),
        skipped=frozenset[str]().union(*(each.skipped for each in known)),
    )


def _has_ended(run: CommandRun) -> bool:
    return run.ending == "exited" and not run.could_not_execute


def _ran_nothing(run: CommandRun) -> bool:
    return bool(run.tests and not (run.tests.ran or run.tests.broken))
