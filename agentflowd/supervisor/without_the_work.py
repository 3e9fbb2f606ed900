"""Runs checks where the work is not: on its base, and on its base with only its tests."""

from collections.abc import Sequence
from functools import partial

import anyio

from agentflowd.core.model.facts import Change
from agentflowd.core.proof import changes_to_tests, fails_without
from agentflowd.core.proof.check_runs import Order, Trial
from agentflowd.ports import Git
from agentflowd.supervisor.concurrently import Call, both, each
from agentflowd.supervisor.context import Context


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
            changes = await context.git.changes(base, commit)
            bare = await _with_tests(context.git, base, commit, changes, orders)
            trials = await each(partial(_try_without, context, bare, base), orders)
            return {trial.command: trial for trial in trials}
        return {}

    return await both(with_the_work, without_the_work) if orders else (await real(), {})


async def passes_without(context: Context, base: str, commit: str, order: Order) -> Trial | None:
    """Its pass on the base, if the work changes no test."""
    changes = await context.git.changes(base, commit)
    if await _with_tests(context.git, base, commit, changes, [order]) != base:
        return None
    trial = await _try_without(context, base, base, order)
    return trial if trial.passed else None


async def lost_tests(
    context: Context,
    base: str,
    orders: Sequence[Order],
    trials: Sequence[Trial],
    instead: str | None = None,
) -> set[str]:
    """A second run on the base rules out tests whose names, or skips, differ from run to run.

    `instead` is a commit on top of the base, to compare with in its place.
    """
    tests_on = partial(context.checker.tests_on, instead or base, base)
    known = await each(tests_on, orders)
    if not (lost := fails_without.lost_tests(known, trials)):
        return lost
    so_far = [tests for order in orders for tests in context.checker.tests_so_far(order)]
    if fails_without.are_steady(lost, so_far):
        return lost
    pairs = zip(orders, known, strict=True)
    suspect = [order for order, tests in pairs if fails_without.lost_tests([tests], trials)]
    again = await each(partial(tests_on, afresh=True), suspect)
    return lost & fails_without.lost_tests(again, trials) if all(x.ran for x in again) else lost


async def unseen_losses(
    context: Context, base: str, commit: str, orders: Sequence[Order], trials: Sequence[Trial]
) -> set[str]:
    """A base whose tests fail or do not load hides some, so its tests are run on the work."""
    git, checker = context.git, context.checker
    counted = [order for order, trial in zip(orders, trials, strict=True) if trial.tests]
    on_base = await each(partial(checker.tests_on, base, base), counted)
    known = dict(zip(counted, on_base, strict=True))
    lost = fails_without.never_run(known.values(), trials)
    if not (partly := [o for o, t in known.items() if t.failed or t.broken or not t.passed]):
        return lost
    edits = [change for change in await git.changes(commit, base) if change.kind != "deleted"]
    if (as_given := await _with_tests(git, commit, base, edits, orders)) == commit:
        return lost
    for order in partly:
        lost |= known[order].broken & (await checker.tests_on(as_given, base, order)).broken
    return lost | await lost_tests(context, base, partly, trials, as_given)


async def rewired(git: Git, base: str, commit: str, changes: Sequence[Change]) -> list[str]:
    """The manifests whose test settings differ, and the sources whose own tests were rewritten."""

    async def is_rewired(change: Change) -> bool:
        old, new = await git.read(base, change.path), await git.read(commit, change.path)
        if changes_to_tests.is_manifest(change):
            return bool(
                changes_to_tests.settings_in(change.path, old)
                != changes_to_tests.settings_in(change.path, new)
            )
        return changes_to_tests.rewrites_tests(old or b"", new or b"")

    mixed = (
        each
        for each in changes
        if changes_to_tests.is_manifest(each) or changes_to_tests.may_hold_tests(each)
    )
    return [change.path for change in mixed if await is_rewired(change)]


async def _with_tests(
    git: Git, base: str, commit: str, changes: Sequence[Change], orders: Sequence[Order]
) -> str:
    """`base` with those of these changes, on the way to `commit`, that are changes to tests."""
    commands = (order.command for order in orders)
    paths = changes_to_tests.of_work(changes, await rewired(git, base, commit, changes), commands)
    sources = {
        change.path: (await git.read(base, change.path), await git.read(commit, change.path) or b"")
        for change in filter(changes_to_tests.may_hold_tests, changes)
    }
    grafts = changes_to_tests.grafts(sources)
    return await git.overlay(base, commit, paths, grafts) if paths or grafts else base


async def _try_without(context: Context, bare: str, base: str, order: Order) -> Trial:
    prove = partial(context.checker.prove, bare, base, [order], recall_failure=True)
    [trial] = await prove(repeat=False)
    return (await prove())[0] if fails_without.may_be_a_flake(trial) else trial
