"""What a provider is: a job in, a command line out; output lines in, typed observations out.

Every method but `render` may touch the disk, so callers keep them off the event loop.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from agentflowd.core.model import Route
from agentflowd.core.model.facts import Trouble, Usage
from agentflowd.ports import Job


@dataclass(frozen=True)
class Folders:
    """The places of one launch. The caller makes them all, and they never move."""

    worktree: Path
    seen_as: Path  # Where the worker finds the worktree.
    inbox: Path
    files: Path  # Ours to fill before the start, and read-only to the worker.
    home: Path  # The agent's private home, named by `Job.home`. The worker writes there.
    login: Path  # `Home.login(provider)`, hidden unless an invocation names it.
    cache: Path  # Shared by this provider's launches, hidden unless an invocation names it.


@dataclass(frozen=True)
class Markers:
    """Regular expressions to search each line of standard output for, as bytes. None: never.

    A tool call is open while more lines have matched `tool_opened` than `tool_closed` (the count
    stops at zero). Each pattern needs only the first 4 KiB of a line.
    """

    tool_opened: str | None = None
    tool_closed: str | None = None
    answered: str | None = None


@dataclass(frozen=True)
class Invocation:
    """A program to start. The caller finds `argv[0]` on PATH, and makes it visible."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # Laid over the allow-listed variables.
    writable: tuple[Path, ...] = ()  # Beyond the worktree, the inbox and the private home.
    readable: tuple[Path, ...] = ()  # Beyond `Folders.files`.
    markers: Markers = Markers()


@dataclass(frozen=True)
class Observed:
    """What one run's output says. The caller removes secrets from `trouble.detail`."""

    session: str | None = None
    served_model: str | None = None
    usage: Usage | None = None
    trouble: Trouble | None = None
    answer: bytes | None = None  # To be the inbox's result.json. None leaves the inbox as it is.


class Provider(Protocol):
    def program(self, route: Route) -> str:
        """What must be on PATH."""

    def launch(self, job: Job, folders: Folders, environment: Mapping[str, str]) -> Invocation:
        """Run in the worktree, with `job.prompt` on standard input. Repeating it is harmless.

        `environment` is what the worker gets otherwise: PATH and the variables passed on.
        """

    def observe(
        self, job: Job, folders: Folders, lines: Iterable[bytes], *, ending: str, now: float
    ) -> Observed:
        """Read one ended run: its standard output and standard error, merged or in turn.

        Lines may be cut short, and missing from the middle. `ending` is the run's `Exit.ending`,
        and `now` is when it ended.
        """

    def render(self, line: bytes) -> str | None:
        """One line of output for a person, or None for noise. It may hold control characters."""

    def login(self, login: Path) -> Invocation:
        """Signs in on the owner's terminal, and so changes something under `login`."""

    def login_fault(self, route: Route, login: Path, environment: Mapping[str, str]) -> str | None:
        """Why a launch would not be signed in, with the fix. It asks no server."""

    def attach(
        self, route: Route, session: str | None, folders: Folders, environment: Mapping[str, str]
    ) -> Invocation:
        """Opens the session on the owner's terminal, in the worktree; a new one if it is gone."""
