"""Finds what the owner's own evidence is about."""

from agentflowd.core import rows
from agentflowd.core.base import Refusal
from agentflowd.core.rows import PlacedRow
from agentflowd.supervisor.root import Supervisor


async def row_and_commit(
    supervisor: Supervisor, name: str, task: str | None, revision: str | None
) -> tuple[PlacedRow, str]:
    """The commit, by default the tip, must be on the staging branch and hold the row's work."""
    root, git = supervisor.root, supervisor.context.git
    commit = await git.resolve(revision) if revision else root.tip
    if not commit or not await git.contains(root.tip, commit):
        raise Refusal("unknown-commit", f"{revision} is no commit of {root.branch}")
    row = rows.find(root, name, task)
    for landed in root.tasks[row.task].landed if row.task else ():
        if not await git.contains(commit, root.as_staged(landed)):
            raise Refusal("too-early", f"{revision} does not have the work of {row.task}")
    return row, commit
