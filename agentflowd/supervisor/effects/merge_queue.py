"""Builds a batch on the staging tip, one commit per task, and proves the result."""

from dataclasses import replace

from agentflowd.core.model import effects
from agentflowd.core.model.records import Landing
from agentflowd.core.proof import checks
from agentflowd.core.staging import commit_messages, merge_queue
from agentflowd.core.traversal import Rule
from agentflowd.supervisor import replaying
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.graph import fence
from agentflowd.supervisor.effects.lock_files import regenerated
from agentflowd.supervisor.without_the_work import lost_tests


async def integrate(context: Context, effect: effects.Integrate) -> Rule:
    if fencing := await fence(context, effect.tasks):
        return fencing
    if len(effect.tasks) > 1 and await context.git.last_gc() > context.clock.now() - 1:
        # A batch has no ref while it is built, so one gc after another would never let it finish.
        effect = replace(effect, tasks=effect.tasks[:1])
    root, git = context.root, context.git
    head, tree = effect.tip, await git.tree(effect.tip)
    commits: dict[str, str | None] = {}
    sign_off, replay = await replaying.sign_off(context), None
    for task in [root.tasks[name] for name in effect.tasks]:
        if commits and (replay or task.other_parents):
            break  # A sync replaces the branch's history, so it lands alone.
        message = commit_messages.signed_off(commit_messages.commit_message(root, task), sign_off)
        merge = await git.combine(head, task.kept.commit, message, [head], task.kept.base)
        merge = await regenerated(context, merge, head)
        if merge.conflicts and commits:
            break  # Those before it land first: its writer must see them on the tip.
        if merge.conflicts:
            return lambda root: merge_queue.conflicted(root, task, merge.conflicts)
        commits[task.id] = merge.commit if merge.tree != tree else None
        if task.chore and task.chore.kind == "merge":
            onto = task.chore.source
            own = await git.log(head, [task.chore.fork or onto, onto])
            replayed = await replaying.replayed(context, head, own, onto, merge.commit, message)
            commits[task.id], replay = replayed
        head, tree = commits[task.id] or head, merge.tree
    tasks = [root.tasks[name] for name in commits]
    orders = merge_queue.orders(root, tasks, changed=head != effect.tip)
    trials = await context.checker.prove(
        head, effect.tip, orders, repeat=len(tasks) == 1, may_land=True
    )
    failing = [order for order, trial in zip(orders, trials, strict=True) if not trial.passed]
    merged = False
    if failing and len(tasks) == 1 and (work := tasks[0].kept).base != effect.tip:
        alone = await context.checker.prove(work.commit, work.base, failing, repeat=False)
        merged = all(trial.passed for trial in alone)
    compared = checks.verifying(root) if head != effect.tip and not failing else []
    lost = await lost_tests(context, effect.tip, compared, trials)
    # Once more, since the checks may have taken long.
    if fencing := await fence(context, commits):
        return fencing
    candidate = Landing(head=head, commits=commits, replay=replay)
    return lambda root: merge_queue.integrated(root, candidate, trials, lost, only_merged=merged)
