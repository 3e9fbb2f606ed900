"""How routes find their root, and how they answer."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError

from agentflowd.core.common import plain
from agentflowd.core.model import Decision
from agentflowd.core.model.field_types import Text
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
