"""What the daemon and a wrapper say to each other, and the files of a run's folder."""

import json
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

LOCK = "lock"  # Held from before the wrapper exists until it is gone.
STARTED = "started"  # The wrapper's process id. Once it exists, the run never starts again.
STOP = "stop"  # The daemon wants the run ended, or never begun.
EXIT = "exit.json"
SEGMENT = "log."  # Followed by its number.
STDERR_MARK = b"\x02"  # Begins each logged line that came from standard error.
PROXY_PARAMETER = "PROXY"  # In a Seatbelt profile: the proxy's address, which the wrapper supplies.

Ending = Literal["exited", "timed-out", "silent", "stopped", "lost", "not-started"]


class WrapperOrder(NamedTuple):
    """One process tree to run."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    timeout: float
    folder: str | None = None  # With one, it outlives the daemon. Without, it dies with it.
    stdin: str = ""
    secrets: dict[str, str] | None = None  # Text to redact, and the name to show instead.

    bubblewrap: bool = False  # `argv` is bwrap's.
    landlock_abi: int = 0  # Without `landlock`, only what the ABI can scope is confined.
    landlock: dict[str, str] | None = None  # The access to each path. The deepest one counts.
    # The fields of `network.rules.Rules`. With them, `argv` is bwrap's or sandbox-exec's.
    network: dict[str, Any] | None = None

    silence: float | None = None
    tool_opened: str | None = None
    tool_closed: str | None = None
    answered: str | None = None
    result: str | None = None  # A file that, once it is a complete result, starts `linger`.
    linger: float = 30


class ExitRecord(NamedTuple):
    """How it ended. None of its processes is left."""

    ending: Ending
    status: int | None = None
    at: float = 0
    output: str = ""  # The end of the output when there is no folder; else why it did not start.
    reached: Sequence[str] = ()  # As host:port, by a run that may reach any.
    denied: Sequence[str] = ()

    @classmethod
    def parse(cls, report: bytes) -> "ExitRecord | None":
        try:
            return cls(**json.loads(report))
        except ValueError:  # Cut short by a kill or by a power failure.
            return None

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"


def put(folder: str, name: str, content: bytes) -> None:
    """A reader sees all of it or none."""
    with open(f"{folder}/.{name}", "wb") as file:
        file.write(content)
    os.rename(f"{folder}/.{name}", f"{folder}/{name}")
