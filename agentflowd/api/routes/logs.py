"""Routes whose answer may be long, or may go on: events, logs and diffs."""

import codecs
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from agentflowd.api.replies import Chosen, router, terminal_of
from agentflowd.core.common import Refusal, plain
from agentflowd.views.events import event_view
from agentflowd.views.logs import log_of, without_lines
from agentflowd.views.terminal import Terminal


@router.get("/events")
async def events(
    chosen: Chosen,
    after: Annotated[int, Query(ge=0, description="The last sequence number seen.")] = 0,
    follow: Annotated[
        Literal["true", "false", "until-rest"], Query(description="Keep the stream open.")
    ] = "false",
) -> StreamingResponse:
    """One JSON object a line."""
    root = chosen.writer.root

    def more() -> bool:
        return follow == "true" or (follow == "until-rest" and not chosen.at_rest)

    async def lines() -> AsyncIterator[bytes]:
        async for records in chosen.records(after, more):
            yield b"".join(to_json(event_view(root, record)) + b"\n" for record in records)

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@router.get("/logs")
async def logs(
    request: Request,
    chosen: Chosen,
    task: str,
    launch: str | None = None,
    follow: bool = False,
    raw: bool = False,
    after: Annotated[int, Query(ge=0, description="How many lines were seen already.")] = 0,
) -> StreamingResponse:
    """The output of the task's launches, or of one. It is followed until no more can come."""
    texts = log_of(chosen, task, launch, follow=follow, raw=raw)
    return _text_stream(request, without_lines(after, texts), Terminal.log)


@router.get("/diff")
async def diff(request: Request, chosen: Chosen, task: str) -> StreamingResponse:
    """The task's latest kept work."""
    if not (work := chosen.root.task(task).work):
        raise Refusal("no-work", f"{task} has delivered no work yet")
    chunks = chosen.context.git.diff(work.base, work.commit)
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return _text_stream(request, (decoder.decode(chunk) async for chunk in chunks), Terminal.diff)


def _text_stream(
    request: Request, texts: AsyncIterator[str], paint: Callable[[Terminal, str], str]
) -> StreamingResponse:
    if request.headers.get("accept") == "application/json":
        lines = (to_json({"text": plain(text)}) + b"\n" async for text in texts)
        return StreamingResponse(lines, media_type="application/x-ndjson")
    terminal = terminal_of(request)
    painted = (paint(terminal, plain(text)) async for text in texts)
    return StreamingResponse(painted, media_type="text/plain")
