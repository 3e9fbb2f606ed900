"""Prose, kept apart from the journal in files named by their digest."""

from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from agentflowd.core.common import digest
from agentflowd.store.disk import Disk


class Blobs:
    """Pydantic's context for a record: `stow` swaps prose for a digest, and `fetch` reverses it."""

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
