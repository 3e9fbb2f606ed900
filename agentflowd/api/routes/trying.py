"""Proves a root's late routes while the owner is still there."""

from functools import partial

from agentflowd.api.replies import AllRoots, Chosen, Routes
from agentflowd.supervisor.operations import one_off, trial_calls
from agentflowd.views.trying import TriedRoutes

router = Routes()


@router.changes("/routes/try")
async def try_routes(roots: AllRoots, supervisor: Chosen) -> TriedRoutes:
    """One tiny call on each agent route that the root's first launch will not prove."""
    work = partial(trial_calls.call_unproven, roots.world, supervisor.root)
    return TriedRoutes(calls=await one_off.tidily(roots.world, work))
