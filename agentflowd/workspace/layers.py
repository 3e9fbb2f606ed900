"""A layer holds what `setup` and `verify` left: `tree/` from the worktree, and `caches/`.

It never changes once it is sealed, so layers share their files by hard links, and no run is ever
given one of those links. Everything here blocks.
"""

import filecmp
import json
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from agentflowd.core.common import Value
from agentflowd.workspace import files
from agentflowd.workspace.setup_inputs import Inputs, Listing

Part = Literal["tree", "caches"]

# No build compares the times of these with those of its sources.
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.?venv/bin)/[^.]")
_LARGE = 1 << 16


class Label(Value):
    recipe: str  # All that `setup` depends on, but for the commit's files.
    place: str  # All that a build depends on, likewise.
    setup: str  # Layers with the same one hold the same run of `setup`.
    tree: str  # Of the commit on which it was sealed.
    is_owners: bool  # That was an approved commit.
    writer: str = ""  # The last tree with workers' code that may have written to its caches.
    era: str = ""
    is_warm: bool = False  # It has build caches.
    built: tuple[str, ...] = ()  # Those of them that lie among the tracked files.
    replaced: tuple[str, ...] = ()  # The copied files and submodules' files that `setup` changed.
    hosts: tuple[str, ...] = ()  # Reached in making it, and not asked again by those who borrow it.
    entries: int = 0
    size: int = 0
    begun_ns: int = 0  # When its `setup` was asked for.
    sealed_ns: int = 0
    boot: float = 0


class Sources(Value):
    """The tracked files that it was made from."""

    files: Listing
    dates: dict[str, int]  # As its caches know them. A file that a run changed has none.
    inputs: Inputs | None


@dataclass(eq=False)
class Layer:
    path: Path
    label: Label

    @property
    def sources(self) -> Sources:
        return _sources(self.path)


@lru_cache(maxsize=8)
def _sources(layer: Path) -> Sources:
    return Sources(**json.loads((layer / "sources").read_bytes()))


class Written(NamedTuple):
    path: str
    status: os.stat_result | None  # None: it was removed.


class Draft:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = self.size = 0
        self._large: dict[int, str] = {}  # Installed files by size: each is a download's copy.
        for part in ("tree", "caches"):
            (path / part).mkdir(parents=True)

    def link(self, layer: Layer, part: Part, top: str = "") -> None:
        """Take that folder or file of another layer, if it has one, in the place of its own."""
        source, target = layer.path / part / top, self.path / part / top
        if not (os.path.lexists(source) and files.is_direct(layer.path / part, top)):
            return

        def visit(path: str, status: os.stat_result) -> bool:
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(f"{target}{path}", status.st_mode)
            else:
                os.link(f"{source}{path}", f"{target}{path}", follow_symlinks=False)
            self._count(status)
            return True

        self._make_way(part, os.path.dirname(top), set())
        files.remove(target)
        visit("", status := source.lstat())
        if stat.S_ISDIR(status.st_mode):
            files.walk(source, lambda path, status: visit(f"/{path}", status))

    def absorb(
        self, part: Part, live: Path, written: Iterable[Written], like: Layer | None = None
    ) -> None:
        """Move in what a run wrote. An installed file that `like` or a cache has is kept once."""
        made, twins = set[str](), set[str]()
        top, old = f"{self.path}/{part}", f"{like.path}/{part}" if like else None
        is_direct = cache(lambda folder: os.path.realpath(folder) == folder)
        for path, status in written:
            source, target = f"{live}/{path}", f"{top}/{path}"
            if status and stat.S_ISDIR(status.st_mode):
                self._make_way(part, path, made)
                os.chmod(target, status.st_mode | stat.S_IRWXU)  # A database insists on its own.
            elif status:
                self._make_way(part, os.path.dirname(path), made)
                twin = self._twin(part, path, status.st_size, old)
                is_safe = twin and is_direct(os.path.dirname(twin))
                if _move(source, target, status, twin if is_safe else None):
                    twins.add(path)
            elif files.is_direct(self.path / part, path):
                files.remove(Path(target))
            if status:
                self._count(status)
        if like:
            for folder in {os.path.dirname(path) for path in twins if path.endswith(".py")}:
                self._take_bytecode(like, part, folder, twins, made)

    def _twin(self, part: Part, path: str, size: int, old: str | None) -> str | None:
        """A file that may have the same content: a download's copy, or the older layer's."""
        if part == "caches":
            return self._large.get(size)
        if not _INSTALLED.search(path):
            return None
        if size >= _LARGE:
            self._large[size] = f"{self.path}/{part}/{path}"
        return old and f"{old}/{path}"

    def _take_bytecode(
        self, like: Layer, part: Part, folder: str, twins: set[str], made: set[str]
    ) -> None:
        """It names its source's time, which is now that of the older copy."""
        old, new = (top / part / folder / "__pycache__" for top in (like.path, self.path))
        for name in os.listdir(old) if old.is_dir() and not old.is_symlink() else ():
            if f"{folder}/{name.partition('.')[0]}.py" in twins and name.endswith(".pyc"):
                self._make_way(part, f"{folder}/__pycache__", made)
                files.remove(new / name)
                with suppress(OSError):
                    os.link(old / name, new / name, follow_symlinks=False)

    def _count(self, status: os.stat_result) -> None:
        self.entries += 1
        self.size += status.st_size

    def _make_way(self, part: Part, folder: str, made: set[str]) -> None:
        """Whatever is in the place of one of these folders goes, so no link is followed."""
        if folder and folder not in made:
            self._make_way(part, os.path.dirname(folder), made)
            place = self.path / part / folder
            if place.is_symlink() or not place.is_dir():
                files.remove(place)
                place.mkdir()
            made.add(folder)


def _move(source: str, target: str, status: os.stat_result, twin: str | None) -> bool:
    """Whether the twin was the same, and was linked instead."""
    if os.path.lexists(target):
        files.remove(Path(target))
    if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IRUSR:
        os.chmod(source, status.st_mode | stat.S_IRUSR)
    if twin and _is_same(twin, source, status):
        os.link(twin, target)
        return True
    os.rename(source, target)
    return False


def _is_same(old: str, new: str, status: os.stat_result) -> bool:
    with suppress(OSError):
        twin = os.lstat(old)
        is_alike = (twin.st_mode, twin.st_size) == (status.st_mode, status.st_size)
        return is_alike and stat.S_ISREG(twin.st_mode) and filecmp.cmp(old, new, shallow=False)
    return False
