"""A worktree's fittings: what `setup` made, the copied files and the submodules' contents.

They outlast a task, so each is recorded with its inode's change time, which no process can set.
Any other file that git does not track is a leftover.
"""

import os
import shutil
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from agentflowd.workspace import files
from agentflowd.workspace.setup_inputs import Inputs

_PLAIN_MODES = (stat.S_IFREG | 0o644, stat.S_IFREG | 0o755)
_FOLDER_MODE = stat.S_IFDIR | 0o755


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


@dataclass
class PreparedFiles:
    recipe: str = ""  # The digest of what they were made from. Empty: they are to be made.
    made: dict[str, str] = field(default_factory=dict)
    copied: list[str] = field(default_factory=list)  # From the owner's checkout.
    submodules: list[str] = field(default_factory=list)  # Also those that were left empty.
    # Top folders that a run once changed, as builds do. These are kept in spare from then on.
    volatile: list[str] = field(default_factory=list)
    inputs: Inputs | None = None  # What `setup` made them from. None: that is not known.

    def record(self, top: Path, tracked: Tracked, spare: Path) -> None:
        def visit(path: str, status: os.stat_result) -> bool:
            is_folder = stat.S_ISDIR(status.st_mode)
            known = path in tracked.folders or (path in tracked.files and not is_folder)
            # Python trusts bytecode by the second and the size, and tracked sources change faster.
            if path == ".git" or (is_bytecode(path) and os.path.dirname(path) not in self.made):
                return False
            if not known:
                self.made[path] = signature(status)
                if path in tracked.files:
                    self.submodules.append(path)
            return True

        self.made, self.submodules = {}, []
        files.walk(top, visit)
        files.remove(spare)
        for path in self.made if self.volatile else ():
            if self._top_of(path) in self.volatile:
                _copy(top, spare, path)

    def sweep(self, top: Path, tracked: Tracked, spare: Path) -> bool:
        """Remove all but tracked files and intact fittings. Says whether the record changed."""
        lost = dict.fromkeys(self.made)

        def visit(path: str, status: os.stat_result) -> bool:
            mode = status.st_mode
            if path in self.made and self.made[path] == signature(status):
                del lost[path]
            elif stat.S_ISDIR(mode) and path in tracked.folders:
                if mode != _FOLDER_MODE:
                    (top / path).chmod(_FOLDER_MODE)
            elif path not in tracked.files or not _is_plain(status):
                if path != ".git":
                    files.remove(top / path)
                return False
            return True

        files.walk(top, visit)
        missed = [path for path in lost if not is_bytecode(path)]
        if all(os.path.lexists(spare / path) and files.is_direct(top, path) for path in missed):
            for path in missed:
                files.remove(top / path)
                _copy(spare, top, path)
                self.made[path] = signature((top / path).lstat())
        else:
            self.volatile = sorted({*self.volatile, *map(self._top_of, missed)})
            self.recipe = ""
        return bool(missed)

    def covers(self, path: str) -> bool:
        """Whether an untracked file is no worker's work."""
        if path in self.made or is_bytecode(path):
            return True
        folder = self._top_of(path)
        return folder in self.made and (
            folder.rpartition("/")[2] == "node_modules" or f"{folder}/pyvenv.cfg" in self.made
        )

    def _top_of(self, path: str) -> str:
        folders = map(str, reversed(PurePosixPath(path).parents))
        return next((folder for folder in folders if folder in self.made), path)


def _is_plain(status: os.stat_result) -> bool:
    """As git would write it. Git sees neither other modes nor a second hard link."""
    return status.st_nlink == 1 and (status.st_mode in _PLAIN_MODES or stat.S_ISLNK(status.st_mode))


def _copy(source: Path, target: Path, path: str) -> None:
    mode = (source / path).lstat().st_mode
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISDIR(mode):
        (target / path).mkdir(exist_ok=True)
        (target / path).chmod(mode | stat.S_IRWXU)
    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        shutil.copy2(source / path, target / path, follow_symlinks=False)
