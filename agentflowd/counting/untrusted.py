"""Reads files that the tested code could have written."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MAX_BYTES = 256 << 20
MAX_FILES = 50_000


class TooLarge(Exception):
    pass


class Allowance:
    """How much is still to be read of one run's files."""

    def __init__(self) -> None:
        self._left = MAX_BYTES

    def read(self, path: str | Path) -> bytes | None:
        """None for all but a regular file."""
        with suppress(OSError), open(path, "rb", opener=_without_following) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                self._left -= status.st_size
                if self._left < 0:
                    raise TooLarge
                return file.read(status.st_size)
        return None


def logs(folder: Path, suffixes: Collection[str]) -> Iterator[tuple[str, str]]:
    """The suffix and the text of each log that a hook wrote."""
    names: list[str] = []
    with suppress(OSError):
        if not folder.is_symlink():
            with os.scandir(folder) as entries:
                names = [entry.name for entry in islice(entries, MAX_FILES + 1)]
    if len(names) > MAX_FILES:
        raise TooLarge
    allowance = Allowance()
    for name in names:
        suffix = os.path.splitext(name)[1]
        if suffix in suffixes and (data := allowance.read(folder / name)) is not None:
            yield suffix, data.decode(errors="replace")


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
