"""Routes whose answer may be long, or may go on: events, logs and diffs."""

import codecs
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from agentflowd.api.replies import Chosen, Routes
from agentflowd.core.base import Refusal
from agentflowd.core.text import plain
from agentflowd.views.events import event_view

router = Routes()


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
) -> StreamingResponse:
    """The output of the task's launches, or of one."""
    root, context = chosen.root, chosen.context
    started = [root.launches[n] for n in root.task(task).launches if root.launches[n].started]
    if not (wanted := [each for each in started if launch in (None, each.id)]):
        known = ", ".join(each.id for each in started) or "none yet"
        raise Refusal("no-launch", f"{task} has no such launch. Its launches: {known}.")

    async def texts() -> AsyncIterator[str]:
        for each in wanted:
            who = f"{each.axis} review" if each.axis else "attempt"
            yield f"── {each.id}: {who} {each.attempt}, {each.outcome or each.stage}\n"
            async for text in context.runner_of(each).log(each.id, follow=follow, raw=raw):
                yield text

    return _text_stream(request, texts())


@router.get("/diff")
async def diff(request: Request, chosen: Chosen, task: str) -> StreamingResponse:
    """The task's latest kept work."""
    if not (work := chosen.root.task(task).work):
        raise Refusal("no-work", f"{task} has delivered no work yet")
    chunks = chosen.context.git.diff(work.base, work.commit)
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return _text_stream(request, (decoder.decode(chunk) async for chunk in chunks))


def _text_stream(request: Request, texts: AsyncIterator[str]) -> StreamingResponse:
    if request.headers.get("accept") == "application/json":
        lines = (to_json({"text": plain(text)}) + b"\n" async for text in texts)
        return StreamingResponse(lines, media_type="application/x-ndjson")
    return StreamingResponse((plain(text) async for text in texts), media_type="text/plain")
