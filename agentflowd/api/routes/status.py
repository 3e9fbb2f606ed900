"""Routes that say where a root stands, and why a task waits."""

from fastapi import Request
from fastapi.responses import PlainTextResponse

from agentflowd.api.replies import AllRoots, Chosen, Repo, RootId, router
from agentflowd.core.common import plain
from agentflowd.supervisor.concurrently import each
from agentflowd.supervisor.roots import current
from agentflowd.views import status
from agentflowd.views.why import Why, explain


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


@router.reads("/why")
async def why(roots: AllRoots, chosen: Chosen, task: str) -> Why:
    return explain(chosen, task, name_root=len(roots.all) > 1)
