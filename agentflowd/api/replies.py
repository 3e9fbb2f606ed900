"""How routes find their root, and how they answer."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, get_type_hints

import anyio
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from agentflowd.core.common import Refusal, one_line, plain
from agentflowd.core.model import Decision
from agentflowd.core.model.field_types import Text
from agentflowd.ports import Unavailable
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.roots import Roots
from agentflowd.views.base import Said, View
from agentflowd.views.terminal import Terminal

Repo = Annotated[str | None, Query(description="A folder of the repository.")]
RootId = Annotated[str | None, Query(description="The root's id, where that is ambiguous.")]
Handler = Callable[..., Awaitable[View]]


class Failure(Said):
    error: str


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Signed(Body):
    by: Text = "owner"


class Decided(Signed):
    reason: Text = ""
    decision_ref: Text = ""

    @property
    def decision(self) -> Decision:
        return Decision(by=self.by, reference=self.decision_ref, reason=self.reason)


async def _all_roots(request: Request) -> Roots:
    roots: Roots = request.app.state.roots
    return roots


AllRoots = Annotated[Roots, Depends(_all_roots)]


async def _chosen(roots: AllRoots, repo: Repo = None, root: RootId = None) -> Supervisor:
    return await roots.one(repo, root)


Chosen = Annotated[Supervisor, Depends(_chosen)]


def terminal_of(request: Request) -> Terminal:
    return Terminal.described(request.headers.get("agentflow-terminal", ""))


def reply(request: Request, view: View, status: int = 200) -> Response:
    headers = {"agentflow-exit": str(view.exit_status)}
    if request.headers.get("accept") == "text/plain":
        text = plain("\n".join(view.lines()))
        if view.styled:
            text = terminal_of(request).styled(text)
        return Response(text + "\n", status, headers, "text/plain")
    return Response(view.model_dump_json(by_alias=True) + "\n", status, headers, "application/json")


class _Routes(APIRouter):
    """Its `reads` and `changes` take handlers that give a view, sent as JSON or as text."""

    def reads(self, path: str) -> Callable[[Handler], Handler]:
        return functools.partial(self._add, "GET", path)

    def changes(self, path: str) -> Callable[[Handler], Handler]:
        return functools.partial(self._add, "POST", path)

    def _add(self, method: str, path: str, handler: Handler) -> Handler:
        async def endpoint(http: Request, **arguments: Any) -> Response:
            return reply(http, await handler(**arguments))

        http = inspect.Parameter("http", inspect.Parameter.KEYWORD_ONLY, annotation=Request)
        parameters = [http, *map(_optional_body, inspect.signature(handler).parameters.values())]
        endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=handler.__name__,
            description=handler.__doc__,
            response_model=get_type_hints(handler)["return"],
        )
        return handler


router = _Routes(prefix="/v1")


def _optional_body(parameter: inspect.Parameter) -> inspect.Parameter:
    """A body whose every field has a default may be left out."""
    parameter = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
    if parameter.name == "body":
        with suppress(ValidationError):
            return parameter.replace(default=parameter.annotation())
    return parameter


Work = Callable[[Callable[[str], Awaitable[None]]], Awaitable[View]]


class Progress(Response):
    """A reply for slow work. Hanging up ends the work.

    One JSON object a line: `{"progress": …}`, and last the view, or `{"error", "message"}`.
    """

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
