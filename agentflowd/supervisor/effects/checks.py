"""The daemon's own runs: on the base, on a task's commit, of findings, and on the final commit."""

from agentflowd.core import checks, completion, effects, review, rows
from agentflowd.core.checks import Order
from agentflowd.core.events.tasks import TipMoved
from agentflowd.core.facts import CommandRun
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.branch import current_tip
from agentflowd.supervisor.together import each


async def check_baseline(context: Context, effect: effects.Baseline) -> Rule:
    tip, policy = context.root.tip, context.root.policy
    [trial] = await context.checker.prove(tip, tip, [Order(policy.verify or "true", policy.runner)])
    return lambda root: checks.baseline_checked(root, trial)


async def check_work(context: Context, effect: effects.CheckWork) -> Rule:
    root, task = context.root, context.root.tasks[effect.task]
    orders = [checks.order_for(root, row) for row in rows.task_checks(root, task)]
    base, tree = task.kept.base, await context.git.tree(effect.commit)
    trials = await context.checker.prove(effect.commit, base, orders, tree=tree)
    return lambda root: checks.task_checked(root, task, trials)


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
    trials = await context.checker.prove(effect.tip, root.base, orders)
    if (tip := await current_tip(context, effect.tip)) != effect.tip:
        return just(TipMoved(commit=tip))
    by_row = {row.key: trial for row, trial in zip(waiting, trials, strict=True)}
    return lambda root: completion.final_checked(root, by_row)
