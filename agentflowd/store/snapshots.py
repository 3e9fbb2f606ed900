"""A root's state at one position of its journal. Only a cache: any doubt discards it."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from agentflowd.core.base import Value, digest
from agentflowd.core.state import Root
from agentflowd.store import files
from agentflowd.store.journal import Journal, Position

# Raise it when replaying the same journal would give another state.
FORMAT = 1


class _Header(Value):
    format: int
    position: Position
    journal: str
    state: str


@cache
def _states() -> TypeAdapter[Root]:
    return TypeAdapter(Root)


def encode(root: Root) -> bytes:
    return _states().dump_json(root)


def write(folder: Path, state: bytes, journal: Journal, position: Position) -> None:
    with suppress(OSError):
        header = _Header(
            format=FORMAT,
            position=position,
            journal=journal.fingerprint(position),
            state=digest(state),
        )
        files.replace(_path(folder), header.model_dump_json().encode() + b"\n" + state)


def read(folder: Path, journal: Journal) -> tuple[Root | None, Position, int]:
    """The state, where it stands in the journal, and its size."""
    with suppress(OSError, ValueError):
        head, _, state = _path(folder).read_bytes().partition(b"\n")
        header = _Header.model_validate_json(head)
        found = (FORMAT, journal.fingerprint(header.position), digest(state))
        if found == (header.format, header.journal, header.state):
            return _states().validate_json(state), header.position, len(state)
    return None, Position(), 0


def _path(folder: Path) -> Path:
    return folder / "snapshots" / "latest.json"
