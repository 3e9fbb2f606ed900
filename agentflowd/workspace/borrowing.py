"""A folder whose runs start from a part of a layer, and what they wrote there.

Where the sandbox has overlays, the layer lies beneath the folder. Elsewhere the folder has copies,
of which only those that a run has touched are made again. Everything here blocks.
"""

import ctypes
import os
import shutil
import stat
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from agentflowd.workspace import files
from agentflowd.workspace.layers import Written
from agentflowd.workspace.prepared_files import Tracked, signature

_OPAQUE = "user.overlay.opaque"  # Marks a folder that hides the one beneath it.
_FOLDER_MODE = stat.S_IFDIR | 0o755
_PLAIN_MODES = (stat.S_IFREG | 0o644, stat.S_IFREG | 0o755)


class Borrower:
    def __init__(self, top: Path) -> None:
        self.top = top
        self._copies: dict[str, tuple[str, object]] = {}  # Each one's signature, and its origin's.
        self._whole: object = None  # What the copies are complete for.
        self._may_be_marked = True

    def sweep(self, tracked: Tracked, own: Mapping[str, str]) -> set[str]:
        """Leave only tracked files and what is intact. Gives what is lost of `own`."""
        lost = {path: mark for path, (mark, _) in self._copies.items()} | dict(own)

        def visit(path: str, status: os.stat_result) -> bool:
            mode = status.st_mode
            if path in lost and lost[path] == signature(status):
                del lost[path]
            elif stat.S_ISDIR(mode) and path in tracked.folders:
                if mode != _FOLDER_MODE:
                    (self.top / path).chmod(_FOLDER_MODE)
            elif path not in tracked.files or not _is_plain(status):
                if path != ".git":
                    files.remove(self.top / path)
                return False
            if self._may_be_marked and stat.S_ISDIR(mode):
                _unmark(f"{self.top}/{path}")
            return True

        files.walk(self.top, visit)
        if self._may_be_marked:
            _unmark(str(self.top))
        self._may_be_marked = False
        for path in lost.keys() & self._copies.keys():
            del self._copies[path]
            self._whole = None
        return lost.keys() & own.keys()

    def lay_over(self, hidden: Collection[str] = ()) -> None:
        """Before a run with an overlay, which is to hide these paths of the layer."""
        self._may_be_marked = True
        for path in hidden:
            with suppress(FileExistsError):
                os.mknod(self.top / path, stat.S_IFCHR, 0)

    def copy(
        self, source: Path | None, tracked: Tracked, own: Collection[str], hidden: Collection[str]
    ) -> None:
        """After a sweep: have copies of exactly these files, but for the tracked and its own."""
        if self._whole == (whole := (source, set(hidden))):
            return
        wanted: dict[str, os.stat_result] = {}

        def visit(path: str, status: os.stat_result) -> bool:
            is_folder = stat.S_ISDIR(status.st_mode)
            if path in hidden or path in own or path in tracked.files or path in tracked.folders:
                return is_folder and path not in hidden and _is_folder(self.top / path)
            wanted[path] = status
            return True

        if source:
            files.walk(source, visit)
        for path, (_, origin) in list(self._copies.items()):
            if path not in wanted or _origin(wanted[path]) != origin:
                del self._copies[path]
                is_tracked = path in tracked.files or path in tracked.folders
                if not is_tracked and files.is_direct(self.top, path):
                    files.remove(self.top / path)
                    self._prune(os.path.dirname(path), tracked)
        for path, status in wanted.items():
            if path not in self._copies:
                _copy(f"{source}/{path}", target := f"{self.top}/{path}", status)
                self._copies[path] = signature(os.lstat(target)), _origin(status)
        self._whole = whole

    def _prune(self, folder: str, tracked: Tracked) -> None:
        """Git could not remove a folder that still held copies."""
        with suppress(OSError):
            while folder and folder not in tracked.folders and folder not in self._copies:
                os.rmdir(self.top / folder)
                folder = os.path.dirname(folder)

    def reset(self) -> None:
        """The source has changed, or git has left room for another copy."""
        self._whole = None

    def written(
        self,
        tracked: Tracked,
        own: Mapping[str, str],
        takes: Callable[[str], object],
        enters: Callable[[str], object],
    ) -> list[Written]:
        """What a run changed of the untracked paths. Only some are taken, or looked into."""
        found: list[Written] = []
        unseen = {path: mark for path, (mark, _) in self._copies.items()}

        def visit(path: str, status: os.stat_result) -> bool:
            mode, is_folder = status.st_mode, stat.S_ISDIR(status.st_mode)
            if path == ".git" or path in tracked.files or path in tracked.folders:
                return path != ".git"
            is_intact = signature(status) in (unseen.pop(path, None), own.get(path))
            if not takes(path):
                return is_folder and bool(enters(path))
            if stat.S_ISCHR(mode) or (is_folder and _is_opaque(f"{self.top}/{path}")):
                found.append(Written(path, None))
            if not is_intact and (is_folder or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                found.append(Written(path, status))
            return True

        files.walk(self.top, visit)
        return [Written(path, None) for path in unseen if takes(path)] + found


def _is_plain(status: os.stat_result) -> bool:
    """As git would write it. Git sees neither other modes nor a second hard link."""
    return status.st_nlink == 1 and (status.st_mode in _PLAIN_MODES or stat.S_ISLNK(status.st_mode))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _origin(status: os.stat_result) -> object:
    is_folder = stat.S_ISDIR(status.st_mode)
    return is_folder or (status.st_ino, status.st_mtime_ns, status.st_size)


def _copy(source: str, target: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        if not _is_folder(Path(target)):
            files.remove(Path(target))
            os.mkdir(target, status.st_mode)
        return
    files.remove(Path(target))
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
        return
    if not _cloned(source, target):
        shutil.copyfile(source, target)
    os.chmod(target, status.st_mode)
    os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))


def _cloned(source: str, target: str) -> bool:
    """On APFS, Btrfs and XFS the copy shares its blocks."""
    if sys.platform == "darwin":
        return not ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0)
    with suppress(OSError), open(source, "rb", 0) as old, open(target, "wb", 0) as new:
        while os.copy_file_range(old.fileno(), new.fileno(), 1 << 30):
            pass
        return True
    return False


def _marks(folder: str) -> list[str]:
    if sys.platform == "linux":
        with suppress(OSError):
            return [name for name in os.listxattr(folder) if name.startswith("user.overlay.")]
    return []


def _is_opaque(folder: str) -> bool:
    return _OPAQUE in _marks(folder)


def _unmark(folder: str) -> None:
    for name in _marks(folder):
        os.removexattr(folder, name)
