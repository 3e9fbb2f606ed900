"""A root's state at one position of its journal. Only a cache: any doubt discards it."""

from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from agentflowd.core.common import Value, digest
from agentflowd.core.model import Launch, Root, Task
from agentflowd.store.disk import Disk
from agentflowd.store.journal import Journal, Position

# Raise it when replaying the same journal would give another state with the same fields.
FORMAT = 1
# An older snapshot would give a new field its default, where a replay gives it its value.
_SHAPE = digest(repr([[field.name for field in fields(kind)] for kind in (Root, Task, Launch)]))
_NAME = "latest.json"


class _Header(Value):
    format: int
    shape: str
    position: Position
    journal: str
    state: str


@cache
def _states() -> TypeAdapter[Root]:
    return TypeAdapter(Root)


def encode(root: Root) -> bytes:
    return _states().dump_json(root)


def write(disk: Disk, folder: Path, state: bytes, journal: Journal, position: Position) -> None:
    with suppress(OSError):
        head = _header(state, journal, position).model_dump_json().encode()
        disk.replace(folder / "snapshots", {_NAME: head + b"\n" + state})


def read(disk: Disk, folder: Path, journal: Journal) -> tuple[Root | None, Position, int]:
    """The state, where it stands in the journal, and its size."""
    with suppress(OSError, ValueError):
        head, _, state = disk.read(folder / "snapshots" / _NAME).partition(b"\n")
        header = _Header.model_validate_json(head)
        if header == _header(state, journal, header.position):
            return _states().validate_json(state), header.position, len(state)
    return None, Position(), 0


def _header(state: bytes, journal: Journal, position: Position) -> _Header:
    return _Header(
        format=FORMAT,
        shape=_SHAPE,
        position=position,
        journal=journal.fingerprint(position),
        state=digest(position.model_dump_json().encode() + state),
    )
