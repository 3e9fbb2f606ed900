"""Which of a commit's files `setup` depends on, learnt from their access times.

Whatever leaves no trace counts as an input: a file that was only looked for, anything that git was
asked, and everything on a file system that keeps no access times. All here blocks.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentflowd.workspace.prepared_files import Tracked, signature

Listing = dict[str, str]  # A commit's files, each with its mode and its hash.
Marks = dict[str, str]  # Paths, each with its signature before `setup`.

_LONG_AGO = 10**9  # Before any change time, so that `relatime` records the next access too.
# Most tasks add one of these, and no tool looks for one by name: it lists their folder.
_TEST_SOURCE = re.compile(
    r"(^|/)test_[^/]*\.py$|_test\.(py|go)$|\.(test|spec)\.[cm]?[jt]sx?$"
    r"|(^|/)(tests?|__tests__)/.*\.(py|rs|java|kt|[cm]?[jt]sx?)$"
)


class Inputs(NamedTuple):
    read: list[str]
    unlisted: list[str]  # The folders whose names `setup` never asked for.


def are_changed(inputs: Inputs | None, old: Listing, new: Listing) -> bool:
    changed = {path for path, _ in old.items() ^ new.items()}
    if inputs is None or not changed.isdisjoint(inputs.read):
        return bool(changed)
    unlisted, tracked = set(inputs.unlisted), Tracked(old if changed else ())

    def is_input(path: str) -> bool:
        if old.get(path, "")[:6] == new.get(path, "")[:6]:  # With the same mode, it is an edit.
            return False
        return not (_TEST_SOURCE.search(path) and tracked.folder_above(path) in unlisted)

    return any(map(is_input, changed))


def forget_accesses(top: Path, paths: Iterable[str]) -> Marks:
    """Each also looks new, so that no cache lets a tool pass over it unread."""
    now, marks = time.time_ns(), {}
    for path in (".git", "", *paths):
        with suppress(OSError):  # It then counts as read.
            os.utime(top / path, ns=(_LONG_AGO, now), follow_symlinks=False)
            marks[path] = signature(os.lstat(top / path))
    return marks


def accessed(top: Path, marks: Marks, tracked: Tracked) -> Inputs | None:
    """Since `forget_accesses`. None: it cannot be known."""
    if _was_used(top, ".git", marks):
        return None
    unlisted = {folder for folder in ("", *tracked.folders) if not _was_used(top, folder, marks)}
    if not _keeps_access_times(top):
        return None
    # Archivers do not open an empty file.
    in_listed = (path for path in tracked.files if os.path.dirname(path) not in unlisted)
    empty = {path for path, size in _sizes(top, in_listed) if not size}
    read = [path for path in tracked.files if path in empty or _was_used(top, path, marks)]
    return Inputs(read, [*unlisted])


def with_clones(inputs: Inputs, top: Path, files: Collection[str], made: Iterable[str]) -> Inputs:
    """Btrfs, XFS and APFS copy a file without reading it, so a copy counts as a reading."""
    unread = dict(_sizes(top, set(files).difference(inputs.read)))
    sizes = set(unread.values()) - {0}
    alike = {path: size for path, size in _sizes(top, made) if size in sizes}
    sizes, contents = set(alike.values()), {_content(top / path) for path in alike}
    cloned = (p for p, size in unread.items() if size in sizes and _content(top / p) in contents)
    return Inputs(read=[*inputs.read, *cloned], unlisted=inputs.unlisted)


def _was_used(top: Path, path: str, marks: Marks) -> bool:
    """A script can put its access time back, but not without moving its change time."""
    with suppress(OSError):
        return _was_read(top / path) or signature(os.lstat(top / path)) != marks.get(path)
    return True


def _was_read(path: Path) -> bool:
    return os.lstat(path).st_atime_ns != _LONG_AGO


def _keeps_access_times(top: Path) -> bool:
    forget_accesses(top, ())
    os.listdir(top)
    (top / ".git").read_bytes()
    return _was_read(top) and _was_read(top / ".git")


def _sizes(top: Path, paths: Iterable[str]) -> Iterator[tuple[str, int]]:
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.lstat(f"{top}/{path}")).st_mode):
                yield path, status.st_size


def _content(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return b""
