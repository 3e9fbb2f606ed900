"""Requests, each with the exact commands that answer it."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from agentflowd.core.common import Refusal
from agentflowd.core.model import Root
from agentflowd.core.model.records import Request
from agentflowd.core.owner import answers
from agentflowd.supervisor.operations.clean import is_broken
from agentflowd.supervisor.root import Supervisor
from agentflowd.views.base import View, block


class RequestView(BaseModel):
    id: str
    task: str | None
    reason: str
    message: str
    commands: list[str]

    def lines(self, most: int = 0) -> Iterator[str]:
        yield f"  {self.id}  {self.task + ': ' if self.task else ''}{self.reason}"
        yield block(self.message, "      ", most)
        yield from (f"      $ {command}" for command in self.commands)


class Requests(View):
    styled = True

    requests: list[RequestView]

    def lines(self) -> Iterable[str]:
        return [line for request in self.requests for line in request.lines()] or ["No requests."]


def open_requests(supervisor: Supervisor, *, name_root: bool) -> list[RequestView]:
    """With several roots about, the commands say which they mean."""
    suffix = f" -w {supervisor.identity.id}" if name_root else ""
    root, problem = supervisor.known, supervisor.problem
    if isinstance(problem, Refusal):
        verbs = ("recheck", "clean" if is_broken(supervisor) else "takeover")
        commands = [f"agentflowctl {verb}{suffix}" for verb in verbs]
        stopped = {"reason": problem.reason, "message": problem.message, "commands": commands}
        return [RequestView.model_validate({"id": "R0", "task": None} | stopped)]
    return [_view(root, request, suffix) for request in root.requests.values()] if root else []


def _view(root: Root, request: Request, suffix: str) -> RequestView:
    commands = [f"agentflowctl {each}{suffix}" for each in answers.offered_commands(root, request)]
    return RequestView.model_validate(dict(request) | {"commands": commands})
