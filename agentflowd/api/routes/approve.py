"""Routes that show and approve a plan file."""

from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, Signed, router
from agentflowd.core.common import Refusal
from agentflowd.core.launch import budget
from agentflowd.supervisor.operations import approve as operation
from agentflowd.supervisor.operations.approve import Proposal
from agentflowd.supervisor.roots import Roots
from agentflowd.views.approve import ApprovalGiven, Preview, preview


class PlanText(Body):
    plan: str = Field(description="The plan, in TOML.")
    name: str = Field("plan", description="What messages call it.")
    path: str = Field(description="The PATH for workers and checks.")
    defaults: str | None = Field(None, description="A policy in TOML, below every other.")
    new: bool = Field(False, description="Refuse to revise a root that has the plan's id.")


class Consent(Signed):
    digest: str | None = Field(None, description="Refuse unless this is what would be pinned.")


class PlanConsent(PlanText, Consent):
    pass


@router.changes("/plans/preview")
async def preview_plan(roots: AllRoots, repo: str, body: PlanText) -> Preview:
    """What approving would pin. It changes nothing."""
    async with roots.approving:
        return preview(await _propose(roots, repo, body))


@router.changes("/approve")
async def approve(roots: AllRoots, repo: str, body: PlanConsent) -> ApprovalGiven:
    async with roots.approving:
        return await consent_to(roots, await _propose(roots, repo, body), body.digest, body.by)


async def consent_to(
    roots: Roots, proposal: Proposal, digest: str | None, by: str
) -> ApprovalGiven:
    if digest not in (None, proposal.approval.digest):
        raise Refusal(
            "changed", "The plan, the policy or HEAD changed while you were reading: approve again."
        )
    revision = proposal.existing.root.revision if proposal.existing else 0
    supervisor = await operation.approve(roots, proposal, by)
    root = supervisor.root
    return ApprovalGiven(
        root=root.id,
        revision=root.revision,
        changed=root.revision != revision,
        seq=supervisor.writer.seq,
        cap=root.cap,
        cap_to_finish=budget.cap_to_finish(root),
    )


async def _propose(roots: Roots, repo: str, body: PlanText) -> Proposal:
    checkout, plan, policy = await operation.read_plan(repo, body.name, body.plan, body.defaults)
    proposal = await operation.propose(roots, checkout, plan, policy, body.path)
    if body.new and proposal.existing:
        raise Refusal("id-taken", f"Another root has just taken the id {plan.id}: run this again.")
    return proposal
