"""Finds the XML files that a run wrote, without walking the whole tree."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from agentflowd.counting.untrusted import MAX_FILES, TooLarge

_BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "gradlew")
_JVM_PLACES = ("target/surefire-reports/", "target/failsafe-reports/", "build/test-results/")
# A file that is written in a folder leaves the times of the folders above it as they were.
_USUAL = {"target", "build", "out", "reports", "test-reports", "test-results", "test_results"}
_NEVER = {"node_modules", "__pycache__", "classes", "test-classes", "debug", "release", "venv"}
_REPORT_DEPTH = 3
_MODULE_DEPTH = 6


class Search:
    """Places are paths from the top of the worktree that end with a slash. The top is ""."""

    def __init__(self, worktree: Path, start_ns: int) -> None:
        self._top, self._start_ns = os.path.realpath(worktree), start_ns
        self._searched: set[str] = set()
        self._left = MAX_FILES

    def modules(self, *, saw_maven: bool) -> set[str]:
        """The top, and the modules of Maven and Gradle."""
        near = ["", *(f"{e.name}/" for e in self._entries("") if self._may_enter(e))]
        files = (f"{self._top}/{place}{name}" for place in near for name in _BUILD_FILES)
        if saw_maven or any(os.access(file, os.F_OK) for file in files):
            return {"", *self._built("", _MODULE_DEPTH)}
        return {""}

    def reports(self, modules: Collection[str], *, jvm_only: bool) -> Iterator[tuple[str, str]]:
        """Each new file's module and path."""
        for module in sorted(modules, key=len, reverse=True):
            for place in _JVM_PLACES if jvm_only else (*_JVM_PLACES, ""):
                path = f"{self._top}/{module}{place}".rstrip("/")
                if os.path.isdir(path) and os.path.realpath(path) == path:
                    yield from ((module, new) for new in self._new(module + place, _REPORT_DEPTH))

    def _built(self, place: str, depth: int) -> Iterator[str]:
        for entry in self._entries(place):
            if entry.name in _BUILD_FILES or entry.name == "src":
                yield place
            elif depth and entry.name not in ("target", "build") and self._may_enter(entry):
                yield from self._built(f"{place}{entry.name}/", depth - 1)

    def _new(self, place: str, depth: int) -> Iterator[str]:
        if place in self._searched:
            return
        self._searched.add(place)
        for entry in self._entries(place):
            if depth and self._may_enter(entry):
                if entry.name in _USUAL or self._is_new(entry):
                    yield from self._new(f"{place}{entry.name}/", depth - 1)
            elif entry.name.endswith(".xml") and self._is_new(entry):
                yield place + entry.name

    def _entries(self, place: str) -> Iterator[os.DirEntry[str]]:
        with suppress(OSError), os.scandir(f"{self._top}/{place}") as entries:
            for entry in entries:
                self._left -= 1
                if self._left < 0:
                    raise TooLarge
                yield entry

    def _may_enter(self, entry: os.DirEntry[str]) -> bool:
        name = entry.name
        return entry.is_dir(follow_symlinks=False) and name not in _NEVER and name[0] != "."

    def _is_new(self, entry: os.DirEntry[str]) -> bool:
        with suppress(OSError):
            return entry.stat(follow_symlinks=False).st_mtime_ns > self._start_ns
        return False
