"""The daemon's own runs: on the base, on a task's commit, of findings, and on the final commit."""

from functools import partial

from agentflowd.core import completion
from agentflowd.core.model import CommandRun, effects
from agentflowd.core.model.events.launches import HostsSought
from agentflowd.core.model.events.tasks import TipMoved
from agentflowd.core.proof import checks, doubts, review, rows
from agentflowd.core.proof.check_runs import Order, Trial
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.concurrently import each
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.branch import current_tip
from agentflowd.supervisor.without_the_work import beside, lost_tests, unseen_losses


async def seek_hosts(context: Context, effect: effects.SeekHosts) -> Rule:
    commit, policy = context.root.approval.base, context.root.policy
    await context.checker.run(commit, commit, Order(policy.baseline, policy.runner))
    return just(HostsSought())


async def check_baseline(context: Context, effect: effects.Baseline) -> Rule:
    tip, policy = context.root.tip, context.root.policy
    order = Order(policy.baseline, policy.runner)
    [trial] = await context.checker.prove(tip, tip, [order], afresh=True)
    return lambda root: checks.baseline_checked(root, trial)


async def check_work(context: Context, effect: effects.CheckWork) -> Rule:
    root, task = context.root, context.root.tasks[effect.task]
    orders = [checks.order_for(root, row) for row in rows.task_checks(root, task)]
    base, is_weighed, lost = task.kept.base, doubts.is_weighed(task), set[str]()

    async def real() -> list[Trial]:
        trials = await context.checker.prove(effect.commit, base, orders)
        if is_weighed and all(trial.passed for trial in trials):
            lost.update(await lost_tests(context, base, orders, trials))
            lost.update(await unseen_losses(context, base, effect.commit, orders, trials))
        return trials

    trials, without = await beside(context, real, base, effect.commit, orders if is_weighed else [])
    is_reviewed = review.is_planned(task) or checks.doubts_about(task, trials, without, lost)
    if is_weighed and is_reviewed and all(trial.passed for trial in trials):
        lost |= await _lost_from_verify(context, base, effect.commit)
    return lambda root: checks.task_checked(root, task, trials, without, lost)


async def _lost_from_verify(context: Context, base: str, commit: str) -> set[str]:
    """The landing queue would find them too, but only after the review that should hear of them."""
    orders = checks.verifying(context.root)
    if not (orders and (await context.checker.tests_on(base, orders[0])).ran):
        return set()
    trials = await context.checker.prove(commit, base, orders, repeat=False)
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
    real = partial(context.checker.prove, effect.tip, root.base, orders, afresh=True)
    contrasted = [checks.order_for(root, r) for r in filter(completion.is_contrasted_last, waiting)]
    trials, without = await beside(context, real, root.base, effect.tip, contrasted)
    if (tip := await current_tip(context, effect.tip)) != effect.tip:
        return just(TipMoved(commit=tip))
    by_row = {row.key: trial for row, trial in zip(waiting, trials, strict=True)}
    return lambda root: completion.final_checked(root, by_row, without)
