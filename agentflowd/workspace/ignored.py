"""Tells a worker's ignored files from build output. Everything here blocks."""

import os
import re
import stat
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from agentflowd.workspace import files

# More than this under one ignored name was not written by hand.
MOST_ENTRIES, MOST_BYTES = 2000, 64 << 20

_BY_TOOLS = re.compile(
    r"node_modules|__pycache__|__pypackages__|bower_components|htmlcov|DerivedData|.*\.egg-info"
    r"|\.(git|.*cache|venv|tox|nox|eggs|hypothesis|gradle|next|nuxt|svelte-kit|turbo|nyc_output"
    r"|terraform|dart_tool|build|DS_Store|coverage(\..*)?)"
    r"|.*\.(py[co]|o|a|so|dylib|dll|exe|class|beam|gcda|gcno|tsbuildinfo)"
)
_TOOLS_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe")  # How programs begin on Linux and on macOS.
# Elsewhere than at the top of a project, these are as often the names of source folders.
_OUTPUT = ("build", "_build", "dist", "target", "out", "obj", "coverage")
_MANIFEST = re.compile(
    r"package\.json|Cargo\.toml|pyproject\.toml|setup\.py|go\.mod|pom\.xml|mix\.exs|Makefile"
    r"|CMakeLists\.txt|build\.(gradle(\.kts)?|sbt)|.*\.[cf]sproj"
)


def worth_keeping(
    top: Path, listed: Iterable[str], made: Container[str], writes: Collection[str]
) -> set[str]:
    """`listed` are the files and whole folders that git ignores, and `made` what no worker made."""

    @cache
    def is_output(path: str) -> bool:
        is_expected = any(f"{glob}/".startswith(f"{path}/") for glob in writes)
        return not is_expected and _looks_built(top, path)

    def files_in(entry: str) -> list[str]:
        found: list[str] = []
        seen = size = 0

        def visit(path: str, status: os.stat_result) -> bool:
            nonlocal seen, size
            seen += 1
            mode = status.st_mode
            if seen > MOST_ENTRIES or stat.S_ISDIR(mode):
                return seen <= MOST_ENTRIES and not is_output(path)
            is_new = (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and path not in made
            if is_new and status.st_size <= MOST_BYTES and not is_output(path):
                found.append(path)
                size += status.st_size
            return False

        if visit(entry, (top / entry).lstat()):
            files.walk(top / entry, lambda path, status: visit(f"{entry}/{path}", status))
        return found if seen <= MOST_ENTRIES and size <= MOST_BYTES else []

    kept: set[str] = set()
    for entry in listed:
        with suppress(OSError):  # A path may be too long for git, or anything else, to open.
            if not any(is_output(str(folder)) for folder in PurePosixPath(entry).parents[:-1]):
                kept.update(files_in(entry))
    return kept


def _looks_built(top: Path, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    if _BY_TOOLS.fullmatch(name):
        return True
    place = top / path
    if stat.S_ISLNK(mode := place.lstat().st_mode):
        return False
    if mode & (needed := stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR) != needed:
        place.chmod(mode | needed)
    if stat.S_ISREG(mode):
        with place.open("rb") as file:
            return file.read(4) in _COMPILED
    if name in _OUTPUT and (not folder or any(map(_MANIFEST.fullmatch, os.listdir(place.parent)))):
        return True
    return any(os.path.lexists(place / mark) for mark in _TOOLS_MARKS)
