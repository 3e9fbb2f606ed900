"""One line of the journal: an event, chained by hash to the line before, with its prose apart."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

import agentflowd.core.traversal  # noqa: F401  Importing the rules registers every kind of event.
from agentflowd.core.common import digest
from agentflowd.core.model import Event
from agentflowd.store.disk import Disk

FORMAT = 1
_SEAL = b',"hash":"%s"}\n'
_SEAL_LENGTH = len(_SEAL % (b"0" * 64))


class Blobs:
    """Prose, in files named by their digest.

    Pydantic's context for a record: `stow` swaps prose for a digest, and `fetch` reverses it.
    """

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk, self._folder = disk, folder
        self.unwritten: dict[str, bytes] = {}

    def stow(self, value: Any) -> str:
        content = to_json(value)
        name = digest(content)
        self.unwritten[name] = content
        return name

    def fetch(self, name: str) -> Any:
        path = self._folder / _file_name(name)
        content = self._disk.read(path)
        if digest(content) != name:
            raise ValueError(f"the blob {path} does not match its name")
        return from_json(content)

    def write(self, blobs: dict[str, bytes]) -> None:
        # Even with nothing new the folder is synced: a crash may have left a name only in cache.
        if named := {_file_name(name): content for name, content in blobs.items()}:
            new = {name: blob for name, blob in named.items() if self._kept(name) != blob}
            self._disk.replace(self._folder, new)

    def _kept(self, name: str) -> bytes | None:
        try:
            return self._disk.read(self._folder / name)
        except FileNotFoundError:
            return None


def _file_name(name: str) -> str:
    return name.removeprefix("sha256:")


@dataclass(frozen=True, slots=True)
class Record:
    seq: int
    at: float
    epoch: int
    event: Event


def encode(record: Record, previous: str, blobs: Blobs, *, more: bool) -> tuple[bytes, str]:
    """The line and its hash. `more` marks a record whose commit goes on: it counts only whole."""
    head: dict[str, Any] = {
        "seq": record.seq,
        "time": record.at,
        "epoch": record.epoch,
        "type": record.event.kind,
        "data": record.event.model_dump(mode="json", context=blobs, exclude_defaults=True),
    }
    if record.seq == 1:
        head["format"] = FORMAT
    if more:
        head["more"] = True
    body = to_json(head)[:-1]
    seal = _hash(previous, body)
    return body + _SEAL % seal.encode(), seal


def is_sealed(line: bytes) -> bool:
    """Whether the line was written to its end."""
    return line.endswith(b"\n") and line[-_SEAL_LENGTH:].startswith(b',"hash":"')


def verify(line: bytes, previous: str) -> dict[str, Any]:
    body = line[:-_SEAL_LENGTH]
    if line[-_SEAL_LENGTH:] != _SEAL % _hash(previous, body).encode():
        raise ValueError("its hash does not follow from its content and the record before")
    return dict(from_json(line))


def decode(fields: dict[str, Any], blobs: Blobs) -> Record:
    if fields.get("format", FORMAT) > FORMAT or fields["type"] not in Event.kinds:
        raise ValueError("a later release of agentflowd wrote it: upgrade")
    event = Event.kinds[fields["type"]].model_validate(fields["data"], context=blobs)
    return Record(fields["seq"], fields["time"], fields["epoch"], event)


def _hash(previous: str, body: bytes) -> str:
    return hashlib.sha256(previous.encode() + body).hexdigest()
