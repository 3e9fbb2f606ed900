"""Routes that start, await, hold and end a root."""

from functools import partial
from typing import Annotated

import anyio
from anyio import to_thread
from fastapi import Query
from pydantic import Field

from agentflowd.api.replies import AllRoots, Body, Chosen, Repo, RootId, router
from agentflowd.core.flow import attempts, phases
from agentflowd.core.model import Phase
from agentflowd.core.model.field_types import Text
from agentflowd.core.owner import cancel_skip_reject
from agentflowd.core.plans import drafting
from agentflowd.supervisor.operations import one_off, trial_calls
from agentflowd.supervisor.operations.approve import read_policy
from agentflowd.supervisor.operations.plan import taken_ids
from agentflowd.supervisor.operations.takeover import take_over
from agentflowd.views import status
from agentflowd.views.base import NOT_PROVEN
from agentflowd.views.doctor import TriedRoutes
from agentflowd.views.plan import PlanFile
from agentflowd.views.status import Outcome, outcome
from agentflowd.workspace.checkout import inspect


class Start(Body):
    once: bool = False
    until: float | None = Field(None, gt=0, lt=2**35, description="Unix time; no launch after it.")


class Cancel(Body):
    task: str | None = None


class Wish(Body):
    task: Text
    checks: tuple[Text, ...] = ()
    writes: tuple[Text, ...] = ()
    route: Text | None = None
    defaults: str | None = Field(None, description="A policy in TOML, below every other.")


@router.changes("/start")
async def start(chosen: Chosen, body: Start) -> Outcome:
    """Start or resume. With `once`, claim one task and pause."""
    now = chosen.world.clock.now()
    await chosen.command(lambda r: phases.start(r, once=body.once, until=body.until, now=now))
    if body.once:
        with anyio.move_on_after(60):
            await chosen.until(lambda: chosen.phase is not Phase.RUNNING)
    return outcome(chosen)


@router.changes("/pause")
async def pause(chosen: Chosen) -> Outcome:
    await chosen.command(phases.pause)
    return outcome(
        chosen, "Nothing new starts; what is running finishes, and lands unless it needs a review."
    )


@router.changes("/cancel")
async def cancel(chosen: Chosen, body: Cancel) -> Outcome:
    """Returns once the workers have ended and their work is saved."""
    root = chosen.writer.root
    task = root.task(body.task) if body.task is not None else None
    await chosen.command(
        (lambda root: cancel_skip_reject.cancel_task(root, task)) if task else phases.cancel
    )
    with anyio.move_on_after(30):
        await chosen.until(lambda: not attempts.is_saving(root))
    await chosen.flushed()
    if attempts.unsaved(root):
        message = "Some work is not saved yet, and its worktree stays: see `agentflowctl status`."
        return outcome(chosen, message, NOT_PROVEN)
    return outcome(chosen, f"All work is kept, under refs/agentflow/{root.id}/.")


@router.changes("/takeover")
async def takeover(roots: AllRoots, repo: Repo = None, root: RootId = None) -> Outcome:
    async with roots.approving:
        await roots.rescan()
    chosen = await roots.one(repo, root)
    await take_over(roots, chosen)
    return outcome(chosen, f"Taken over at epoch {chosen.root.epoch}; earlier workers are ended.")


@router.reads("/wait")
async def wait(
    roots: AllRoots, chosen: Chosen, timeout: Annotated[float | None, Query(ge=0)] = None
) -> status.Status:
    """The root's status, once nothing more will happen without the owner."""
    with anyio.move_on_after(timeout):
        await chosen.until(lambda: chosen.at_rest)
    found = await status.root_status(chosen, name_root=len(roots.all) > 1)
    return status.Status(roots=[found], exit_status=status.exit_status(found.state))


@router.changes("/routes/try")
async def try_routes(roots: AllRoots, supervisor: Chosen) -> TriedRoutes:
    """One tiny call on each agent route that the root's first launch will not prove."""
    work = partial(trial_calls.call_unproven, roots.world, supervisor.root)
    return TriedRoutes(calls=await one_off.tidily(roots.world, work))


@router.changes("/plans/single")
async def single_task_plan(roots: AllRoots, repo: str, body: Wish) -> PlanFile:
    """A plan of one task, under an id that no root of the repository has."""
    checkout = await inspect(repo)
    policy = await to_thread.run_sync(read_policy, checkout.top, body.defaults)
    taken = await taken_ids(roots, checkout)
    return PlanFile(
        plan=drafting.single_task(body.task, body.checks, policy, taken, body.writes, body.route)
    )
