"""Runs `verify` on the tree that the merge queue is likely to build, before a review.

One run then serves all the work that is on its way, and often the queue as well.
"""

from agentflowd.core.model import Task
from agentflowd.core.proof import checks, fails_without, foresight
from agentflowd.core.proof.check_runs import Trial
from agentflowd.supervisor.context import Context


async def rehearsed(context: Context, task: Task) -> Trial | None:
    """A pass in which every test of the tip still runs. Else the work must be looked at alone."""
    root, git, checker = context.root, context.git, context.checker
    async with context.rehearsing:
        orders, head = checks.verifying(root), (tip := root.tip)
        works = {other.id: other.kept for other in foresight.landing_with(root, task)}
        if not orders or (len(works) == 1 and task.kept.base == tip):
            return None
        for name, work in works.items():
            merge = await git.combine(head, work.commit, f"Rehearse {name}", [head], work.base)
            if merge.conflicts and name == task.id:
                return None
            head = head if merge.conflicts else merge.commit
        [trial] = await checker.prove(head, tip, orders, repeat=False, may_land=True)
    if not trial.passed:
        return None
    before = await checker.tests_on(tip, tip, orders[0])
    return trial if fails_without.keeps_every_test(before, trial) else None
