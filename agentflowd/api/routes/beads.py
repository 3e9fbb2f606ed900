"""Routes that approve a Beads root, and that write a plan into Beads."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace

from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, router
from agentflowd.api.routes.approve import Consent, PlanText, consent_to
from agentflowd.core.model.field_types import Line, Text
from agentflowd.supervisor.operations import beads
from agentflowd.supervisor.operations.approve import Proposal, propose
from agentflowd.supervisor.roots import Roots
from agentflowd.views.approve import ApprovalGiven, Preview, preview
from agentflowd.views.base import View


class InWorkspace(Body):
    beads_dir: Text | None = Field(None, description="Default: the one that bd finds.")


class BeadsRoot(InWorkspace):
    bead: Line = Field(description="The whole id of the root bead.")
    path: str = Field(description="The PATH for bd, workers and checks.")


class BeadsConsent(BeadsRoot, Consent):
    pass


class PlanForBeads(PlanText, InWorkspace):
    pass


class Written(View):
    bead: str

    def lines(self) -> Iterable[str]:
        yield f"The plan is in Beads as {self.bead}."
        yield f"Run it with `agentflowctl run --beads {self.bead}`."


@router.changes("/beads/preview")
async def preview_beads(roots: AllRoots, repo: str, body: BeadsRoot) -> Preview:
    """What approving would pin. It changes nothing."""
    async with _proposed(roots, repo, body) as proposal:
        return preview(proposal)


@router.changes("/beads/approve")
async def approve_beads(roots: AllRoots, repo: str, body: BeadsConsent) -> ApprovalGiven:
    async with _proposed(roots, repo, body) as proposal:
        return await consent_to(roots, proposal, body.digest, body.by)


@router.changes("/beads/write")
async def write_beads(repo: str, body: PlanForBeads) -> Written:
    """Make a new Beads root from a plan. It approves nothing."""
    return Written(bead=await beads.write(repo, body.name, body.plan, body.path, body.beads_dir))


@asynccontextmanager
async def _proposed(roots: Roots, repo: str, body: BeadsRoot) -> AsyncIterator[Proposal]:
    # Read before the lock is taken, so that a slow bd holds up no other approval.
    found = await beads.read(roots, repo, body.bead, body.path, body.beads_dir)
    source = found.reading.source.model_dump_json()
    async with roots.approving:
        proposal = await propose(roots, found.checkout, found.plan, found.policy, body.path, source)
        yield replace(proposal, remarks=(*proposal.remarks, *found.reading.remarks))
