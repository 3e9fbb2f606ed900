"""Any program that keeps the worker contract. It writes its own result, and reports nothing."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from agentflowd.core.common import Refusal
from agentflowd.core.model import Route
from agentflowd.ports import Job
from agentflowd.providers.base import Folders, Invocation, Observed


class Command:
    def program(self, route: Route) -> str:
        return route.command[0]

    def launch(self, job: Job, folders: Folders, environment: Mapping[str, str]) -> Invocation:
        return Invocation((*job.route.command, *job.route.args))

    def observe(
        self, job: Job, folders: Folders, lines: Iterable[bytes], *, ending: str, now: float
    ) -> Observed:
        return Observed()

    def render(self, line: bytes) -> str | None:
        return line.decode(errors="replace").rstrip("\r\n")

    def login(self, login: Path) -> Invocation:
        raise Refusal(
            "no-login", "A command route has no login: name its variables in the route's `env`."
        )

    def login_fault(self, route: Route, login: Path, environment: Mapping[str, str]) -> str | None:
        return None

    def attach(
        self, route: Route, session: str | None, folders: Folders, environment: Mapping[str, str]
    ) -> Invocation:
        """There is no session to open, so the owner gets a shell in the worktree."""
        return Invocation(("sh", "-i"))
