"""Conflicts in lock files, which the policy's `regenerate` settles without an agent."""

from agentflowd.core.model.facts import Merge
from agentflowd.core.staging import merge_queue
from agentflowd.ports import Check
from agentflowd.supervisor.context import Context


async def regenerated(context: Context, merge: Merge, tip: str) -> Merge:
    """Settle a conflict in shared files alone with the policy's command, if that works."""
    command = context.root.policy.regenerate
    if not (command and merge.conflicts and merge_queue.only_shared(context.root, merge.conflicts)):
        return merge
    clean = await context.git.restore(merge.commit, tip, merge.conflicts)
    check = Check(commit=clean, base=tip, command=command)
    commit = await context.checker.regenerate(check, context.root.policy.shared)
    if not isinstance(commit, str):
        return merge
    # A file that the command left as the tip has it, such as a manifest, has lost the task's edit.
    rebuilt = {change.path for change in await context.git.changes(clean, commit)}
    if not rebuilt.issuperset(merge.conflicts):
        return merge
    return Merge(commit=commit, tree=await context.git.tree(commit))
