"""One run of a worker, as its folder tells it to this daemon or to any later one."""

import fcntl
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import anyio

from agentflowd.ports import Unavailable
from agentflowd.runners.spawner import Spawner
from agentflowd.runners.wrapper.order import (
    EXIT,
    LOCK,
    STARTED,
    STOP,
    Ending,
    ExitRecord,
    WrapperOrder,
    put,
)
from agentflowd.store.locks import try_lock
from agentflowd.workspace.command import threaded


class RunFolder:
    def __init__(self, folder: Path, end_survivors: Callable[[], None]) -> None:
        self.folder = folder
        self._end_survivors = end_survivors

    async def finish(
        self, spawner: Spawner, order: Callable[[], Awaitable[WrapperOrder]]
    ) -> ExitRecord:
        """Start it unless it ever was started, and wait for its end."""
        found = await self._settle()
        if isinstance(found, ExitRecord):
            return found
        try:
            ready = (await order())._replace(folder=str(self.folder))
        except BaseException:
            os.close(found)
            raise
        if record := await spawner.run(ready, lock=found):
            return record
        found = await self._settle()
        if isinstance(found, ExitRecord):
            return found
        os.close(found)
        raise Unavailable("The launch wrapper ended before it began.")

    async def stop(self) -> ExitRecord:
        await self._tell_to_stop()
        found = await self._settle()
        assert isinstance(found, ExitRecord)
        return found

    @threaded
    def is_live(self) -> bool:
        if lock := self._lock():
            lock.close()
        return lock is None

    async def _settle(self) -> ExitRecord | int:
        """How it ended; or, if it never began, its lock, which is the right to begin it."""
        while True:
            try:
                if (found := await threaded(self._examine)()) is not None:
                    return found
                await self._unlocked()
            except OSError as error:
                raise Unavailable(f"Whether the worker is alive is unknown: {error}") from error

    def _examine(self) -> ExitRecord | int | None:
        """None while a wrapper lives."""
        if (lock := self._lock()) is None:
            return None
        with lock:
            with suppress(FileNotFoundError):
                if record := ExitRecord.parse((self.folder / EXIT).read_bytes()):
                    return record
            names = os.listdir(self.folder)
            if STARTED in names:
                self._end_survivors()
            elif STOP not in names:
                return os.dup(lock.fileno())
            ending: Ending = "stopped" if STOP in names else "lost"
            record = ExitRecord(ending, at=time.time())
            put(str(self.folder), EXIT, record.encode())
            return record

    def _lock(self) -> BinaryIO | None:
        self.folder.mkdir(parents=True, exist_ok=True)
        return try_lock(self.folder / LOCK)

    @threaded
    def _tell_to_stop(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / STOP).touch()
        if lock := self._lock():
            lock.close()
        elif not (self.folder / EXIT).exists():
            with suppress(FileNotFoundError, ProcessLookupError, ValueError):
                pid = int((self.folder / STARTED).read_bytes())
                # The holder may be another examiner, and the number a stranger's since a reboot.
                if _is_wrapper(pid):
                    os.kill(pid, signal.SIGTERM)
                    os.kill(pid, signal.SIGCONT)

    async def _unlocked(self) -> None:
        """No event loop can wait for a lock, so a thread does, and then closes a pipe."""
        lock = os.open(self.folder / LOCK, os.O_RDONLY)
        done, doing = os.pipe()

        def wait() -> None:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_SH)
            os.close(lock)
            os.close(doing)

        threading.Thread(target=wait, daemon=True).start()
        try:
            await anyio.wait_readable(done)
        finally:
            os.close(done)


def _is_wrapper(pid: int) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        return any("agentflowd.runners.wrapper." in word for word in psutil.Process(pid).cmdline())
    return False
