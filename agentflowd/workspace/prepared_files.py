"""The files in a worktree that are neither git's nor a worker's.

The copied files and the submodules' contents outlast a task, so each is recorded with its inode's
change time, which no process can set. What `setup` made is in the layer that the worktree borrows.
"""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from agentflowd.workspace import files


def signature(status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return f"folder {status.st_mode | stat.S_IRWXU}"
    return f"{status.st_mode} {status.st_size} {status.st_ino} {status.st_ctime_ns}"


def is_bytecode(path: str) -> bool:
    return "/__pycache__/" in f"/{path}/"


class Tracked:
    def __init__(self, paths: Collection[str]) -> None:
        self.files = set(paths)
        self.folders: set[str] = set()
        for path in paths:
            while (path := path.rpartition("/")[0]) and path not in self.folders:
                self.folders.add(path)

    def folder_above(self, path: str) -> str:
        """The nearest that is tracked, and so is no link."""
        return next((f for f in map(str, PurePosixPath(path).parents) if f in self.folders), "")


@dataclass
class PreparedFiles:
    lent: Path  # The `tree` of the worktree's layer, if it has one.
    recipe: str = ""  # The digest of what they were made from. Empty: they are to be made.
    made: dict[str, str] = field(default_factory=dict)
    copied: list[str] = field(default_factory=list)  # From the owner's checkout.
    submodules: list[str] = field(default_factory=list)  # Also those that were left empty.

    def __contains__(self, path: object) -> bool:
        return path in self.made or os.path.lexists(f"{self.lent}/{path}")

    def record(self, top: Path, tracked: Tracked) -> None:
        """Whatever is there and not tracked."""

        def visit(path: str, status: os.stat_result) -> bool:
            is_folder = stat.S_ISDIR(status.st_mode)
            known = path in tracked.folders or (path in tracked.files and not is_folder)
            if not known and path != ".git":
                self.made[path] = signature(status)
                if path in tracked.files:
                    self.submodules.append(path)
            return path != ".git"

        self.made, self.submodules = {}, []
        files.walk(top, visit)

    def is_intact(self, path: str, status: os.stat_result) -> bool:
        if path in self.made:
            return self.made[path] == signature(status)
        with suppress(OSError):
            lent = os.lstat(f"{self.lent}/{path}")
            is_alike = (lent.st_mode, lent.st_size) == (status.st_mode, status.st_size)
            return is_alike and (stat.S_ISLNK(lent.st_mode) or lent.st_mtime == status.st_mtime)
        return False

    def covers(self, path: str) -> bool:
        """Whether an untracked file is no worker's work."""
        folders = map(str, reversed(PurePosixPath(path).parents[:-1]))
        return path in self or is_bytecode(path) or any(map(self._is_a_tools, folders))

    def _is_a_tools(self, folder: str) -> bool:
        """Under an overlay, git does not see that a lent folder ignores itself."""
        with suppress(OSError):
            ignore = self.lent / folder / ".gitignore"
            if stat.S_ISREG(ignore.lstat().st_mode) and b"*" in ignore.read_bytes().split():
                return True
        is_nodes = folder.rpartition("/")[2] == "node_modules"
        return folder in self if is_nodes else f"{folder}/pyvenv.cfg" in self
