"""What an agent's file declares, and what all agents have in common."""

import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from agentflowd.core.model import Route
from agentflowd.core.model.facts import MAX_RESULT_BYTES, Trouble
from agentflowd.core.model.route_rules import RouteRules
from agentflowd.ports import Job
from agentflowd.providers.base import Folders, Invocation, Observed, Provider
from agentflowd.providers.output import Event, Reading, parse

_SESSION = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|HEADERS", re.IGNORECASE)


class Agent(Provider):
    name: str  # Of the provider in a route, and of the program.
    rules: RouteRules
    transcript: str  # Where a session is kept in the private home, as a glob.
    login_file: str  # What a login leaves in the login folder.
    login_variables: tuple[str, ...]  # Any one stands in for a login. The first is the usual one.
    # `init` and `demo` write into a route those of these variables that are set, and the
    # arguments whose variables all are. In an argument, {NAME} is that value in quotes.
    first_env: tuple[str, ...]
    first_args: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = ()
    skills: tuple[str, ...] = ()  # A repository's folders of skills that are for this agent.
    finds_shared_skills = True  # Those in .agents/skills. If not, `install` writes adapters.
    telemetry: tuple[str, ...] = ()  # Hosts that it tries of its own accord, and does without.
    tmp_variables: tuple[str, ...] = ()  # Without them it would insist on /tmp.
    reports_price = False
    starts_unprepared = True  # So that `doctor` can try `--version` in a sandbox.

    @abstractmethod
    def hosts(self, route: Route, named: Mapping[str, str]) -> Iterable[str]:
        """Its own servers, and where its login is refreshed. `named`: the route's variables."""

    @abstractmethod
    def read(self, event: Event, reading: Reading, job: Job, now: float) -> None:
        """Note what one event says. A line that is no event comes as {"type": "stderr"}."""

    @abstractmethod
    def describe(self, event: Event) -> str | None: ...

    def program(self, route: Route) -> str:
        return self.name

    def observe(
        self, job: Job, folders: Folders, lines: Iterable[bytes], *, ending: str, now: float
    ) -> Observed:
        reading = Reading()
        for line in lines:
            self.read(parse(line), reading, job, now)
        observed = Observed(
            session=self.saved(reading.session, folders) or self.saved(job.resume, folders),
            served_model=reading.served,
            usage=reading.usage,
            trouble=None if reading.answer else self._trouble(reading, job.route, ending),
            answer=reading.answer,
        )
        if job.resume and ending == "exited" and not (reading.replied or observed.trouble):
            # A damaged or overlong session is no fault of the work. The next run starts afresh.
            detail = f"{self.name} could not resume its session"
            return Observed(trouble=Trouble(kind="outage", resets_at=now, detail=detail))
        return observed

    def render(self, line: bytes) -> str | None:
        match parse(line):
            case {"type": "stderr", "text": str(text)}:
                return text or None
            case event:
                return self.describe(event) or None

    def saved(self, session: str | None, folders: Folders) -> str | None:
        """The session, if this home holds it."""
        if session and _SESSION.fullmatch(session):
            return session if any(folders.home.glob(self.transcript.format(session))) else None
        return None

    def has_key(self, route: Route, environment: Mapping[str, str]) -> bool:
        return any(name in route.env and environment.get(name) for name in self.login_variables)

    def login_fault(self, route: Route, login: Path, environment: Mapping[str, str]) -> str | None:
        if self.has_key(route, environment) or (login / self.login_file).exists():
            return None
        fix = f"run `agentflowctl login {self.name}`"
        if named := [name for name in self.login_variables if name in route.env]:
            return f"The daemon has no {named[0]}: set it and restart the daemon, or {fix}."
        return (
            f"{self.name} is not signed in: {fix}, or name {self.login_variables[0]} in the "
            "route's `env`."
        )

    def sign_in(self, login: Path, script: str, home_variable: str, **env: str) -> Invocation:
        """Runs `script`, with the login file's path as $1.

        Workers may write in the login folder, and signing in is not confined. So the CLI gets a
        home beside it, and the folder changes once, when the login is complete.
        """
        home = login.with_name(f"{login.name}-sign-in")
        for folder in (login, home):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        argv = ("sh", "-c", script, "sh", str(login / self.login_file))
        return Invocation(argv, {home_variable: str(home), **env}, writable=(login, home))

    def _trouble(self, reading: Reading, route: Route, ending: str) -> Trouble | None:
        found = reading.failure
        if ending in ("silent", "timed-out"):
            found = found or reading.retrying
            # A busy agent also mostly waits on its server, so a timeout alone says nothing.
            if not found and (ending == "silent" or not reading.replied):
                found = Trouble(kind="outage", detail="The model's server stopped answering")
        if found and found.kind == "usage-limit":
            return found.model_copy(update={"resets_at": reading.resets_at})
        if found and found.kind == "login" and (keys := secret_names(route)):
            advice = (
                f"The route names {', '.join(keys)}, and a key comes before a login: if it is "
                "wrong, correct it, restart the daemon and run `agentflowctl recheck`."
            )
            return found.model_copy(update={"detail": f"{found.detail}\n{advice}"})
        return found


def cleared(path: Path) -> Path:
    """Remove whatever an earlier run left at this place in its home, following no link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    return path


def read_left(path: Path) -> bytes:
    """A file in a folder where a worker could have left a link or a FIFO instead."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), open(os.open(path, flags), "rb") as file:
        return file.read(MAX_RESULT_BYTES) or b""
    return b""


def secret_names(route: Route) -> list[str]:
    """The route's variables that are for the CLI alone, and not for the agent's shell."""
    return [name for name in route.env if _SECRET.search(name)]
