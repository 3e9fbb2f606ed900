"""Routes that check and draft plans. None approves anything."""

from functools import partial

from anyio import to_thread
from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, Progress, router
from agentflowd.api.routes.approve import PlanText
from agentflowd.core.model.field_types import Line
from agentflowd.core.plans import drafting
from agentflowd.supervisor.operations import approve as operation
from agentflowd.supervisor.operations import one_off
from agentflowd.supervisor.operations.approve import read_policy
from agentflowd.supervisor.operations.plan import (
    DraftingRounds,
    Tell,
    examine,
    revised_root,
    taken_ids,
)
from agentflowd.supervisor.roots import Roots
from agentflowd.views.plan import Drafted, Forecast, forecast, standing
from agentflowd.workspace.checkout import Checkout, inspect


class Commission(Body):
    goal: Line
    path: str = Field(description="The PATH for the agent and for checks.")
    route: str = "coding"
    revise: str | None = Field(None, description="The plan to rework, in TOML.")
    try_for: float = Field(0, ge=0, description="Seconds for trying its checks on the base.")
    unconfined: bool = Field(False, description="Take the policy's [sandbox] as it is written.")


class PlanTrial(PlanText):
    try_for: float = Field(0, ge=0, description="Seconds for trying its checks on the base.")


@router.post("/plans/draft", responses={200: {"model": Drafted}})
async def draft_plan(roots: AllRoots, repo: str, body: Commission) -> Progress:
    """One JSON object a line: progress, then the outcome. Hanging up stops the agent."""
    return Progress(partial(_draft, roots, await inspect(repo), body))


@router.changes("/plans/check")
async def check_plan(roots: AllRoots, repo: str, body: PlanTrial) -> Forecast:
    """Refuses with every fault; else gives the graph, and warnings."""
    read = await operation.read_plan(repo, body.name, body.plan, body.defaults)
    return forecast(body.name, await examine(roots, *read, body.path, body.try_for))


async def _draft(roots: Roots, checkout: Checkout, body: Commission, tell: Tell) -> Drafted:
    policy = await to_thread.run_sync(read_policy, checkout.top)
    root = await revised_root(roots, checkout, body.revise)
    assignment = drafting.Assignment(
        body.goal,
        policy,
        await taken_ids(roots, checkout),
        body.revise,
        root.id if root else None,
        standing(root, roots.world.clock.now()) if root else "",
    )
    work = DraftingRounds(roots, checkout, assignment, root, body.route, body.path, tell)
    await one_off.tidily(roots.world, partial(work.run, unconfined=body.unconfined))
    checked = None
    if work.plan:
        await tell("Trying its checks on the base")
        examined = await examine(roots, checkout, work.plan, policy, body.path, body.try_for)
        checked = forecast("The plan", examined)
    return Drafted(
        plan=work.draft.plan if work.draft else None,
        remarks=(work.draft and work.draft.remarks) or "",
        rounds=work.rounds,
        faults=work.faults,
        check=checked,
    )
