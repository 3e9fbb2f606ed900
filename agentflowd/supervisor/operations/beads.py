"""From a Beads root to a proposal, and from a plan file to a Beads root."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from anyio import to_thread

from agentflowd.graphs.beads.bd import Bd
from agentflowd.graphs.beads.bead import Source
from agentflowd.graphs.beads.from_plan import write_root
from agentflowd.graphs.beads.to_plan import read_root, refuse_oversized
from agentflowd.supervisor.operations import approve
from agentflowd.supervisor.roots import Roots
from agentflowd.workspace.checkout import inspect


@asynccontextmanager
async def proposed(
    roots: Roots, folder: str, name: str, path: str, workspace: str | None
) -> AsyncIterator[approve.Proposal]:
    """A root that was approved before is read from the workspace that was pinned then."""
    checkout = await inspect(folder)
    earlier = await _approved_before(roots, folder, name)
    if earlier:
        name, workspace = earlier.root, str(earlier.workspace)
    bd = await Bd.find(Path(checkout.top), path, workspace)
    beads, known = await bd.everything(), earlier.meanings if earlier else ()
    reading = await to_thread.run_sync(read_root, beads, name, bd.workspace, known)
    refuse_oversized((beads[bead] for bead in reading.source.meanings), await bd.version())
    plan, policy = await to_thread.run_sync(
        approve.read_both, checkout.top, name, lambda: reading.document
    )
    source = reading.source.model_dump_json()
    # Taken only now, so that a slow bd holds up no other approval.
    async with roots.approving:
        proposal = await approve.propose(roots, checkout, plan, policy, path, source)
        yield replace(proposal, remarks=(*proposal.remarks, *reading.remarks))


async def write(folder: str, name: str, text: str, path: str, workspace: str | None) -> str:
    """Gives the id of the new root."""
    checkout, plan, _ = await approve.read_plan(folder, name, text)
    return await write_root(await Bd.find(Path(checkout.top), path, workspace), plan)


async def _approved_before(roots: Roots, folder: str, name: str) -> Source | None:
    """By the id of the bead or of the root: they differ when metadata gives the root its own."""
    for supervisor in await roots.matching(folder, None):
        if supervisor.known and (pinned := supervisor.known.approval.source):
            source = Source.model_validate_json(pinned)
            if name in (source.root, supervisor.identity.id):
                return source
    return None
