"""Finds the names that differ from a tracked one only in case. Everything here blocks.

With `core.ignorecase`, or on a file system that ignores case, `git status` misses them. The setting
stays on all the same, since ignore rules and attributes must match as they do for the owner.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from agentflowd.workspace import files
from agentflowd.workspace.command import GitCommand
from agentflowd.workspace.prepared_files import Tracked


def respelled(git: GitCommand) -> tuple[set[str], set[str]]:
    """The tracked paths that are gone, and the paths that are new."""
    top = Path(git.work_tree)
    folds_case = os.path.lexists(top / ".GIT")
    if not (folds_case or git.settings.enabled("core.ignorecase")):
        return set(), set()
    tracked = Tracked(os.fsdecode(git("ls-files", "-z").stdout).split("\0")[:-1])
    return compare(tracked, _listing(top, tracked), folds_case=folds_case)


def compare(tracked: Tracked, found: set[str], *, folds_case: bool) -> tuple[set[str], set[str]]:
    spellings = {path.casefold(): path for path in tracked.files}
    gone, new = set(), set()
    for path in found - tracked.files:
        old = spellings.get(path.casefold())
        # Where case is folded, two tracked folders `Docs` and `docs` are one on disk.
        if old and not (folds_case and set(_unshared(path, old)) & tracked.folders):
            new.add(path)
            gone |= {old} - found
    return gone, new


def _unshared(path: str, other: str) -> Iterator[str]:
    """The folders of `path` that `other` spells in another way."""
    while path := path.rpartition("/")[0]:
        if not other.startswith(f"{path}/"):
            yield path


def _listing(top: Path, tracked: Tracked) -> set[str]:
    folders, found = {folder.casefold() for folder in tracked.folders}, set()

    def visit(path: str, status: os.stat_result) -> bool:
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            found.add(path)
        return path.casefold() in folders

    files.walk(top, visit)
    return found
