"""A reply for slow work: lines of progress and then the outcome. Hanging up ends the work."""

from collections.abc import Awaitable, Callable

import anyio
from fastapi import Response
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from agentflowd.core.common import Refusal, one_line, plain
from agentflowd.ports import Unavailable
from agentflowd.views.base import View

Work = Callable[[Callable[[str], Awaitable[None]]], Awaitable[View]]


class Progress(Response):
    """One JSON object a line: `{"progress": …}`, and last the view, or `{"error", "message"}`."""

    def __init__(self, work: Work) -> None:
        super().__init__(media_type="application/x-ndjson")
        del self.headers["content-length"]
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def put(line: object, *, more: bool = True) -> None:
            body = to_json(line) + b"\n"
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def end_on_hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_on_hang_up)
            outcome: object
            try:
                outcome = await self._work(lambda text: put({"progress": one_line(text)}))
            except (Refusal, Unavailable, OSError) as error:
                reason = error.reason if isinstance(error, Refusal) else "unavailable"
                outcome = {"error": reason, "message": plain(str(error))}
            await put(outcome, more=False)
            tasks.cancel_scope.cancel()
