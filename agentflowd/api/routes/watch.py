"""The route for the full-screen view."""

from typing import Annotated

from fastapi import Query

from agentflowd.api.replies import AllRoots, Chosen, router
from agentflowd.views.watch import Board, board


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
