"""Routes that show and revise the launch cap."""

from typing import Literal

from agentflowd.api.replies import Chosen, Decided, router
from agentflowd.core.flow import attempts
from agentflowd.core.launch import budget
from agentflowd.views.budget import BudgetView, budget_view
from agentflowd.views.status import Outcome, outcome


class NewCap(Decided):
    new_cap: int


class ApproachRecord(Decided):
    approach: str
    outcome: Literal["failure", "decision"]


@router.changes("/budget/revise")
async def revise_budget(chosen: Chosen, body: NewCap) -> BudgetView:
    await chosen.command(lambda root: budget.revise(root, body.new_cap, body.decision))
    return budget_view(chosen.root)


@router.changes("/budget/approach")
async def record_approach(chosen: Chosen, body: ApproachRecord) -> Outcome:
    if body.outcome == "decision":
        await chosen.command(lambda root: budget.allow_approach(root, body.approach, body.decision))
    else:
        await chosen.command(lambda root: attempts.record_approach(root, body.approach, None))
    return outcome(chosen, f"Recorded a {body.outcome} for {body.approach}.")


@router.reads("/budget")
async def read_budget(chosen: Chosen) -> BudgetView:
    return budget_view(chosen.root)
