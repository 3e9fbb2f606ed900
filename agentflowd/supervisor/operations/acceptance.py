"""Lists the task graph for `audit`, and finds what the owner's own evidence is about."""

import anyio

from agentflowd.core.common import Refusal
from agentflowd.core.flow import phases
from agentflowd.core.model.facts import Node
from agentflowd.core.proof import rows
from agentflowd.core.proof.rows import PlacedRow
from agentflowd.ports import Unavailable
from agentflowd.supervisor.root import Supervisor

_SECONDS_TO_LIST = 60


async def fresh_listing(supervisor: Supervisor) -> list[Node] | None:
    """Nothing goes on record, since this serves a read. None: the root moved on meanwhile."""
    try:
        with anyio.fail_after(_SECONDS_TO_LIST):
            listing = await _current_listing(supervisor)
    except (Refusal, OSError) as error:
        raise Unavailable(str(error)) from error
    supervisor.listed = supervisor.root.keys_issued, listing
    return listing


def last_listing(supervisor: Supervisor) -> list[Node] | None:
    """The daemon lists a finished root no more, and status must not contradict the last audit."""
    root, (entries, listing) = supervisor.root, supervisor.listed
    return listing if root.phase in phases.FINISHED and entries == root.keys_issued else None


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


async def _current_listing(supervisor: Supervisor) -> list[Node] | None:
    """One that is older than the state may show a flaw that is none.

    An unfinished root is incomplete without it. A finished one soon stops changing.
    """
    while True:
        seq, listing = supervisor.writer.seq, await supervisor.context.graph.listing()
        if supervisor.writer.seq == seq:
            return listing
        if supervisor.root.phase not in phases.FINISHED:
            return None
