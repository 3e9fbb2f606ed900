"""Routes for the report."""

import anyio
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from agentflowd.api.replies import AllRoots, Chosen, reply, router
from agentflowd.views import pages
from agentflowd.views.report import RootReport, report


@router.get("/report", response_model=RootReport)
async def read_report(request: Request, roots: AllRoots, chosen: Chosen) -> Response:
    """As text, it is Markdown."""
    found = await report(chosen, name_root=len(roots.all) > 1)
    return await anyio.to_thread.run_sync(reply, request, found)  # A large plan's takes a while.


@router.get("/report.html", response_class=HTMLResponse)
async def read_report_page(roots: AllRoots, chosen: Chosen) -> HTMLResponse:
    """One page that needs nothing else."""
    found = await report(chosen, name_root=len(roots.all) > 1)
    return HTMLResponse(await anyio.to_thread.run_sync(lambda: pages.html(found.parts())))
