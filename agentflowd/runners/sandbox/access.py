"""What a confined program may do with each path."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Level = Literal["hide", "read", "connect", "write"]
StrPath = str | Path

TMP = os.path.realpath("/tmp")
_MOST_LINKS = 40  # As in the kernel.


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def resolve(path: StrPath, links: dict[str, str]) -> str:
    """The real path. Each link on the way there is added to `links`, with its target."""
    real, pending, followed = "/", os.fspath(path).split("/")[::-1], 0
    while pending and followed < _MOST_LINKS:
        step = os.path.normpath(os.path.join(real, pending.pop()))
        try:
            target = links[step] = os.readlink(step)
        except OSError:
            real = step
            continue
        followed += 1
        pending += target.split("/")[::-1]
        real = "/" if target.startswith("/") else real
    return real


class Access:
    """Paths as the program sees them, each with a level. The deepest entry above one decides."""

    def __init__(self, levels: dict[str, Level] | None = None) -> None:
        self.levels: dict[str, Level] = {"/": "hide", **(levels or {})}
        self.links: dict[str, str] = {}  # Those that lead to what is shown.
        self.sources: dict[str, str] = {}  # What appears at a path other than its own.
        self.beneath: dict[str, tuple[str, str]] = {}  # An overlay's lower and its work folder.

    def grant(self, level: Level, *paths: StrPath) -> None:
        for path in paths:
            self.levels[resolve(path, {} if level == "hide" else self.links)] = level

    def place(self, level: Level, source: StrPath, path: str) -> None:
        """Only a back end that `moves` can show it at another path."""
        self.levels[path] = level
        self.sources[path] = os.fspath(source)

    def decider(self, path: str) -> str:
        while path not in self.levels:
            path = path.rpartition("/")[0] or "/"
        return path

    def level(self, path: str) -> Level:
        return self.levels[self.decider(path)]

    def is_own(self, path: str) -> bool:
        """Whether the program finds there what the daemon does."""
        decider = self.decider(path)
        return self.levels[decider] != "hide" and self.sources.get(decider, decider) == decider

    def seen_as(self, source: str) -> str:
        return next((path for path, placed in self.sources.items() if placed == source), source)

    def changes(self) -> Iterator[tuple[str, Level]]:
        """The entries that differ from what they lie in, outermost first."""
        for path, level in sorted(self.levels.items()):
            outer = self.decider(os.path.dirname(path))
            is_placed = path in self.sources or outer in self.sources
            if path != "/" and (is_placed or level != self.levels[outer]):
                yield path, level
