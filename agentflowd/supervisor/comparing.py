"""Runs checks where the work is not: on its base, and on its base with only its tests."""

from collections.abc import Sequence
from functools import partial

import anyio

from agentflowd.core import contrast, judges
from agentflowd.core.facts import Change
from agentflowd.core.trials import Order, Trial
from agentflowd.ports import Git
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.together import Call, both, each


async def beside(
    context: Context, real: Call[list[Trial]], base: str, commit: str, orders: Sequence[Order]
) -> tuple[list[Trial], dict[str, Trial]]:
    """The real trials and, by command, those without the work, which end if a real one fails."""
    scope = anyio.CancelScope()

    async def with_the_work() -> list[Trial]:
        trials = await real()
        if any(not trial.passed for trial in trials):
            scope.cancel()
        return trials

    async def without_the_work() -> dict[str, Trial]:
        with scope:
            bare = await _with_tests_alone(context.git, base, commit, orders)
            trials = await each(partial(_try_without, context, bare, base), orders)
            return {trial.command: trial for trial in trials}
        return {}

    return await both(with_the_work, without_the_work) if orders else (await real(), {})


async def lost_tests(
    context: Context, base: str, orders: Sequence[Order], trials: Sequence[Trial]
) -> set[str]:
    """A second run on the base rules out tests whose names, or skips, differ from run to run."""
    tests_on = partial(context.checker.tests_on, base)
    known = await each(tests_on, orders)
    if not (lost := contrast.lost_tests(known, trials)):
        return lost
    suspect = [order for order, tests in zip(orders, known, strict=True) if tests & lost]
    again = await each(partial(tests_on, afresh=True), suspect)
    return lost.intersection(contrast.lost_tests(again, trials)) if all(again) else lost


async def rewired(git: Git, base: str, commit: str, changes: Sequence[Change]) -> list[str]:
    """The manifests whose test settings differ."""
    return [
        change.path
        for change in filter(judges.is_manifest, changes)
        if judges.settings_in(change.path, await git.read(base, change.path))
        != judges.settings_in(change.path, await git.read(commit, change.path))
    ]


async def _with_tests_alone(git: Git, base: str, commit: str, orders: Sequence[Order]) -> str:
    changes, commands = await git.changes(base, commit), (order.command for order in orders)
    paths = judges.of_work(changes, await rewired(git, base, commit, changes), commands)
    grafts = {}
    for path in (change.path for change in filter(judges.may_hold_tests, changes)):
        old, new = await git.read(base, path), await git.read(commit, path)
        if graft := judges.with_tests_of(old or b"", new or b""):
            grafts[path] = graft
    return await git.overlay(base, commit, paths, grafts) if paths or grafts else base


async def _try_without(context: Context, bare: str, base: str, order: Order) -> Trial:
    prove = partial(context.checker.prove, bare, base, [order], recall_failure=True)
    [trial] = await prove(repeat=False)
    return (await prove())[0] if contrast.may_be_a_flake(trial) else trial
