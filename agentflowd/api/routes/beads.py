"""Routes that approve a Beads root, and that write a plan into Beads."""

from collections.abc import Iterable

from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, router
from agentflowd.api.routes.approve import Consent, PlanText, consent_to
from agentflowd.core.model.field_types import Line, Text
from agentflowd.supervisor.operations import beads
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
    async with beads.proposed(roots, repo, body.bead, body.path, body.beads_dir) as proposal:
        return preview(proposal)


@router.changes("/beads/approve")
async def approve_beads(roots: AllRoots, repo: str, body: BeadsConsent) -> ApprovalGiven:
    async with beads.proposed(roots, repo, body.bead, body.path, body.beads_dir) as proposal:
        return await consent_to(roots, proposal, body.digest, body.by)


@router.changes("/beads/write")
async def write_beads(repo: str, body: PlanForBeads) -> Written:
    """Make a new Beads root from a plan. It approves nothing."""
    return Written(bead=await beads.write(repo, body.name, body.plan, body.path, body.beads_dir))
