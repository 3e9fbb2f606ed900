"""Prose, kept apart from the journal in files named by their digest."""

from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from agentflowd.core.base import digest
from agentflowd.store import files


class Blobs:
    """Pydantic's context for a record: `stow` swaps prose for a digest, and `fetch` reverses it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.unwritten: dict[str, bytes] = {}

    def stow(self, value: Any) -> str:
        content = to_json(value)
        name = digest(content)
        self.unwritten[name] = content
        return name

    def fetch(self, name: str) -> Any:
        content = self._path(name).read_bytes()
        if digest(content) != name:
            raise ValueError(f"the blob {self._path(name)} does not match its name")
        return from_json(content)

    def write(self, blobs: dict[str, bytes]) -> None:
        for name, content in blobs.items():
            if not self._path(name).exists():
                files.replace(self._path(name), content)

    def _path(self, name: str) -> Path:
        return self._folder / name.removeprefix("sha256:")
