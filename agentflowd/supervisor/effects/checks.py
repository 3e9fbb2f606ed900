"""The daemon's own runs: on the base, on a task's commit, of findings, and on the final commit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio

from agentflowd.core import completion
from agentflowd.core.common import Refusal
from agentflowd.core.model import CommandRun, Task, effects
from agentflowd.core.model.events.launches import HostsSought
from agentflowd.core.model.events.tasks import TipMoved
from agentflowd.core.proof import checks, doubts, foresight, review
from agentflowd.core.proof.check_runs import Order, Trial
from agentflowd.core.traversal import Rule, just
from agentflowd.ports import Unavailable
from agentflowd.supervisor.concurrently import Call, each
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.branch import current_tip
from agentflowd.supervisor.verify_merged import rehearsed
from agentflowd.supervisor.without_the_work import beside, lost_tests, passes_without, unseen_losses


async def seek_hosts(context: Context, effect: effects.SeekHosts) -> Rule:
    commit, policy = context.root.approval.base, context.root.policy
    order = Order(policy.baseline, policy.runner)
    await context.checker.prove(commit, commit, [order], afresh=True, repeat=False)
    return just(HostsSought())


async def set_up_base(context: Context, effect: effects.SetUpBase) -> Rule:
    tip, order = context.root.tip, Order("true", context.root.policy.runner)
    [trial] = await context.checker.prove(tip, tip, [order])
    trial = replace(trial, command=context.root.policy.baseline)
    return lambda root: checks.baseline_checked(root, trial, only_setup=True)


async def check_baseline(context: Context, effect: effects.Baseline) -> Rule:
    tip, policy = context.root.tip, context.root.policy
    order = Order(policy.baseline, policy.runner)
    [trial] = await context.checker.prove(tip, tip, [order], may_land=True)
    return lambda root: checks.baseline_checked(root, trial)


async def try_base(context: Context, effect: effects.TryBase) -> Rule:
    root, base = context.root, effect.base
    orders = checks.own_orders(root, root.tasks[effect.task])
    prove = partial(context.checker.prove, base, base, orders, repeat=False, recall_failure=True)
    return await _ahead_of_need(partial(prove, is_needed=False))


async def verify_ahead(context: Context, effect: effects.VerifyAhead) -> Rule:
    root = context.root
    prove = partial(context.checker.prove, effect.commit, root.tip, checks.verifying(root))
    return await _ahead_of_need(partial(prove, repeat=False, recall_failure=True, may_land=True))


async def _ahead_of_need(prove: Call[list[Trial]]) -> Rule:
    """The checker keeps the results. Whoever needs them meets a fault again, and reports it."""
    with suppress(Refusal, Unavailable, OSError):
        await prove()
    await anyio.sleep_forever()
    return just()


async def check_work(context: Context, effect: effects.CheckWork) -> Rule:
    root, task = context.root, context.root.tasks[effect.task]
    orders = checks.own_orders(root, task)
    base, is_weighed, lost = task.kept.base, doubts.is_weighed(task), set[str]()
    if is_weighed and (outcome := await _check_merged(context, task, orders)):
        return outcome

    async def real() -> list[Trial]:
        trials = await context.checker.prove(effect.commit, base, orders, may_land=base == root.tip)
        if is_weighed and all(trial.passed for trial in trials):
            lost.update(await lost_tests(context, base, orders, trials))
            lost.update(await unseen_losses(context, base, effect.commit, orders, trials))
        return trials

    trials, without = await beside(context, real, base, effect.commit, orders if is_weighed else [])
    is_reviewed = review.is_planned(task) or checks.doubts_about(task, trials, without, lost)
    if is_weighed and is_reviewed and all(trial.passed for trial in trials):
        lost |= await _lost_from_verify(context, task)
    return lambda root: checks.task_checked(root, task, trials, without, lost)


async def _check_merged(context: Context, task: Task, orders: Sequence[Order]) -> Rule | None:
    """A `verify` that passes without the work proves nothing on the work's own commit."""
    if not foresight.is_checked_by_verify(context.root, task):
        return None
    if orders[0] not in checks.verifying(context.root):  # The task has a runner of its own.
        return None
    without = await passes_without(context, task.kept.base, task.kept.commit, orders[0])
    if not (without and (trial := await rehearsed(context, task))):
        return None
    trials = [replace(trial, needs_tests=order.needs_tests) for order in orders]
    if not all(each.passed for each in trials):
        return None
    return lambda root: checks.task_checked(root, task, trials, {without.command: without}, ())


async def _lost_from_verify(context: Context, task: Task) -> set[str]:
    """The landing queue would find them too, but only after the review that should hear of them."""
    root, base, commit = context.root, task.kept.base, task.kept.commit
    orders = checks.verifying(root)
    if not orders or orders[0] in checks.own_orders(root, task):
        return set()
    if not (await context.checker.tests_on(base, base, orders[0])).ran:
        return set()
    if await rehearsed(context, task):
        return set()
    may_land = base == root.tip
    trials = await context.checker.prove(commit, base, orders, repeat=False, may_land=may_land)
    return await lost_tests(context, base, orders, trials) if trials[0].passed else set()


async def weigh_review(context: Context, effect: effects.WeighReview) -> Rule:
    task = context.root.tasks[effect.task]
    base, runner = task.kept.base, context.root.runner_of(task.id)

    async def reproduce(command: str) -> CommandRun:
        return await context.checker.run(effect.commit, base, Order(command, runner))

    commands = review.reproductions(task)
    runs = dict(zip(commands, await each(reproduce, commands), strict=True))
    return lambda root: review.conclude(root, task, runs)


async def check_final(context: Context, effect: effects.FinalCheck) -> Rule:
    root = context.root
    waiting = completion.awaiting_final_run(root)
    orders = [checks.order_for(root, row) for row in waiting]
    real = partial(context.checker.prove, effect.tip, root.base, orders)
    contrasted = [checks.order_for(root, r) for r in filter(completion.is_contrasted_last, waiting)]
    trials, without = await beside(context, real, root.base, effect.tip, contrasted)
    if (tip := await current_tip(context, effect.tip)) != effect.tip:
        return just(TipMoved(commit=tip))
    by_row = {row.key: trial for row, trial in zip(waiting, trials, strict=True)}
    return lambda root: completion.final_checked(root, by_row, without)
