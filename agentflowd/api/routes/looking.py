"""Routes that read a root."""

from typing import Annotated

import anyio
from fastapi import Query, Request
from fastapi.responses import PlainTextResponse

from agentflowd.api.replies import AllRoots, Chosen, Repo, RootId, Routes
from agentflowd.core.text import plain
from agentflowd.supervisor.roots import current
from agentflowd.supervisor.together import each
from agentflowd.views import budget, proof, requests, status
from agentflowd.views.why import Why, explain

router = Routes()


@router.get("/status/line", response_class=PlainTextResponse)
async def status_line(request: Request) -> PlainTextResponse:
    """One line for a prompt or a status bar. Takes `repo` and `root` like the other routes."""
    query = request.query_params
    found = current(await request.app.state.roots.matching(query.get("repo"), query.get("root")))
    text = " | ".join(map(status.line, found)) or "no plan"
    for supervisor in found:
        await supervisor.flushed()
    return PlainTextResponse(plain(text) + "\n")


@router.reads("/status")
async def read_status(roots: AllRoots, repo: Repo = None, root: RootId = None) -> status.Status:
    """The roots of the repository, or every root."""
    found, several = await roots.matching(repo, root), len(roots.all) > 1
    return status.Status(
        roots=await each(lambda s: status.root_status(s, name_root=several), found)
    )


@router.reads("/wait")
async def wait(
    roots: AllRoots, chosen: Chosen, timeout: Annotated[float | None, Query(ge=0)] = None
) -> status.Status:
    """The root's status, once nothing more will happen without the owner."""
    with anyio.move_on_after(timeout):
        await chosen.until(lambda: chosen.at_rest)
    found = await status.root_status(chosen, name_root=len(roots.all) > 1)
    return status.Status(roots=[found], exit_status=status.exit_status(found.state))


@router.reads("/requests")
async def read_requests(roots: AllRoots, chosen: Chosen) -> requests.Requests:
    found = requests.open_requests(chosen, name_root=len(roots.all) > 1)
    await chosen.flushed()
    return requests.Requests(requests=found)


@router.reads("/audit")
async def read_audit(chosen: Chosen) -> proof.AuditView:
    found = await proof.audit_now(chosen, graph_answers=status.graph_answers(chosen))
    await chosen.flushed()
    return found


@router.reads("/acceptance")
async def read_acceptance(chosen: Chosen) -> proof.Acceptance:
    return proof.acceptance(chosen.root)


@router.reads("/budget")
async def read_budget(chosen: Chosen) -> budget.BudgetView:
    return budget.budget_view(chosen.root)


@router.reads("/why")
async def why(roots: AllRoots, chosen: Chosen, task: str) -> Why:
    return explain(chosen, task, name_root=len(roots.all) > 1)
