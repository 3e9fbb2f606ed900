"""Merges and reverts, which git tries before any agent is asked."""

from agentflowd.core.model import Task, Work, effects
from agentflowd.core.model.facts import Merge
from agentflowd.core.staging import syncs_and_reverts
from agentflowd.core.traversal import Rule
from agentflowd.ports import Git
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.lock_files import regenerated


async def draft(context: Context, effect: effects.Draft) -> Rule:
    task, tip = context.root.tasks[effect.task], context.root.tip
    # A sync starts from the owner's lock file, whose pins no manifest would bring back.
    kept = task.chore.source if task.chore and task.chore.kind == "merge" else tip
    merge = await regenerated(context, await mechanical(context.git, task, tip), kept)
    ref = context.root.kept_ref(task.id, "draft")
    await context.git.move(ref, merge.commit, await context.git.resolve(ref))
    work = Work(commit=merge.commit, base=tip, ref=ref)
    return lambda root: syncs_and_reverts.drafted(root, task, work, merge.conflicts)


async def mechanical(git: Git, task: Task, tip: str) -> Merge:
    assert task.chore
    if task.chore.kind == "revert":
        return await git.revert(tip, task.chore.source, task.spec.label)
    source = task.chore.source
    return await git.combine(tip, source, task.spec.label, [tip, source], task.chore.fork)
