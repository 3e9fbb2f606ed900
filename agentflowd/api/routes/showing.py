"""Routes for the full-screen view, and for the report."""

from typing import Annotated

import anyio
from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse

from agentflowd.api.replies import AllRoots, Chosen, Routes, reply
from agentflowd.views import pages
from agentflowd.views.board import Board, board
from agentflowd.views.report import Report, report

router = Routes()


@router.reads("/board")
async def read_board(
    roots: AllRoots,
    chosen: Chosen,
    first: Annotated[int, Query(ge=0)] = 0,
    count: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Board:
    """Some rows of the graph, and all that is at work or waits."""
    found = board(chosen, first, count, name_root=len(roots.all) > 1)
    await chosen.flushed()
    return found


@router.get("/report", response_model=Report)
async def read_report(request: Request, roots: AllRoots, chosen: Chosen) -> Response:
    """As text, it is Markdown."""
    found = await report(chosen, name_root=len(roots.all) > 1)
    return await anyio.to_thread.run_sync(reply, request, found)  # A large plan's takes a while.


@router.get("/report.html", response_class=HTMLResponse)
async def read_report_page(roots: AllRoots, chosen: Chosen) -> HTMLResponse:
    """One page that needs nothing else."""
    found = await report(chosen, name_root=len(roots.all) > 1)
    return HTMLResponse(await anyio.to_thread.run_sync(lambda: pages.html(found.parts())))
