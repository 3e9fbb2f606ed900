"""Lists the task graph for the owner's `audit`."""

import anyio

from agentflowd.core import audit, lifecycle
from agentflowd.core.base import Refusal
from agentflowd.core.facts import Node
from agentflowd.core.traversal import just
from agentflowd.ports import Unavailable
from agentflowd.supervisor.root import Supervisor

_SECONDS_TO_LIST = 60


async def fresh_listing(supervisor: Supervisor) -> list[Node] | None:
    """What it shows of a finished root goes on record. None: the root moved on meanwhile."""
    try:
        with anyio.fail_after(_SECONDS_TO_LIST):
            listing = await _current_listing(supervisor)
    except (Refusal, OSError) as error:
        raise Unavailable(str(error)) from error
    if listing and (found := audit.news_for_a_finished_root(supervisor.root, listing)):
        await supervisor.command(just(found))
    return listing


async def _current_listing(supervisor: Supervisor) -> list[Node] | None:
    """One that is older than the state may show a flaw that is none.

    An unfinished root is incomplete without it. A finished one soon stops changing.
    """
    while True:
        seq, listing = supervisor.writer.seq, await supervisor.context.graph.listing()
        if supervisor.writer.seq == seq:
            return listing
        if supervisor.root.phase not in lifecycle.FINISHED:
            return None
