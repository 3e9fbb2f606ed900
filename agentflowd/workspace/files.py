"""Walks and removes what a worker left, whatever its modes. No link is ever followed."""

import fcntl
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def walk(top: Path, visit: Callable[[str, os.stat_result], bool]) -> None:
    """Show `visit` each entry by its relative path. It answers whether to enter a folder."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{top}/{folder}") as listing:
            found = [(folder + entry.name, entry.stat(follow_symlinks=False)) for entry in listing]
        for path, status in found:
            if visit(path, status) and stat.S_ISDIR(status.st_mode):
                if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                    os.chmod(f"{top}/{path}", status.st_mode | stat.S_IRWXU)
                pending.append(f"{path}/")


def remove(path: Path) -> None:
    """Raises OSError if anything stays."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError):
            path.unlink()
        return
    path.chmod(stat.S_IRWXU)
    # Each folder is lifted to the top before it is emptied, so no depth is too great for a path.
    pending = [path]
    lifted = 0
    while pending:
        folder = pending.pop()
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry)
                continue
            os.chmod(entry, stat.S_IRWXU)
            while os.path.lexists(place := path / str(lifted := lifted + 1)):
                pass
            os.rename(entry, place)
            pending.append(place)
        if folder != path:
            folder.rmdir()
    path.rmdir()


def is_direct(top: Path, path: str) -> bool:
    """Whether the path is reached from `top` without passing a link or a file."""
    folders = (top / parent for parent in Path(path).parents[:-1])
    return not any(f.is_symlink() or (f.exists() and not f.is_dir()) for f in folders)


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Waits for its turn, among threads and processes alike."""
    with open(path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()
