"""Every file operation of a ledger, so that the simulation can tear, fail and lose each one."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from agentflowd import durable

Outcome = TypeVar("Outcome")


class Disk:
    """Its calls block, and belong inside `run`. A write that has returned survives a power cut."""

    def __init__(self) -> None:
        # Of its own, so that no commit waits for a thread while git checks out other roots' files.
        self._threads = CapacityLimiter(8)

    async def run(self, call: Callable[[], Outcome]) -> Outcome:
        return await to_thread.run_sync(call, limiter=self._threads)

    def names(self, folder: Path) -> list[str]:
        return os.listdir(folder) if folder.is_dir() else []

    def read(self, path: Path, start: int = 0) -> bytes:
        with path.open("rb") as file:
            file.seek(start)
            return file.read()

    def stamp(self, path: Path) -> tuple[int, int]:
        found = path.stat()
        return found.st_size, found.st_mtime_ns

    def replace(self, folder: Path, contents: Mapping[str, bytes]) -> None:
        durable.make_folder(folder)
        durable.write_all(folder, contents)

    def append(self, path: Path, content: bytes) -> None:
        with path.open("r+b", buffering=0) as file:
            size, left = file.seek(0, os.SEEK_END), memoryview(content)
            try:
                while left:
                    left = left[file.write(left) :]
                durable.sync(file.fileno())
            except OSError:
                # After a failed sync the page cache can show what the drive will never have.
                file.truncate(size)
                raise

    def cut(self, path: Path, length: int) -> None:
        """What is left is synced, since it may have been only in the page cache."""
        with path.open("r+b") as file:
            if file.seek(0, os.SEEK_END) > length:
                file.truncate(length)
            durable.sync(file.fileno())
        durable.sync_path(path.parent)
