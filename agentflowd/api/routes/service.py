"""The route that stops the daemon."""

import os
import signal

from fastapi import BackgroundTasks, Request, Response

from agentflowd.api.replies import AllRoots, reply, router
from agentflowd.core.common import counted
from agentflowd.views.base import Said


class Stopping(Said):
    pid: int


@router.post("/shutdown", response_model=Stopping)
async def shutdown(request: Request, roots: AllRoots, afterwards: BackgroundTasks) -> Response:
    afterwards.add_task(os.kill, os.getpid(), signal.SIGTERM)
    live = sum(len(each.known.index.live) for each in roots.all.values() if each.known)
    message = "The daemon has stopped."
    if live:
        message += f" {counted(live, 'worker')} will go on, for the next daemon to adopt."
    return reply(request, Stopping(message=message, pid=os.getpid()))
