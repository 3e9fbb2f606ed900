"""The OS locks that keep a second daemon out. A crash frees them."""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from agentflowd.core.common import Refusal
from agentflowd.places import Home
from agentflowd.store.root_folders import Identity


class LeaseLost(OSError):
    pass


def try_lock(path: Path) -> BinaryIO | None:
    with ExitStack() as unless_locked:
        file = unless_locked.enter_context(path.open("a+b", buffering=0))
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            unless_locked.pop_all()
    return None if file.closed else file


class RootLock:
    """Lives in the repository, so that daemons with different homes meet at it."""

    def __init__(self, home: Home, identity: Identity) -> None:
        self._home, self._id, self._key = home, identity.id, identity.key
        self._path = Path(identity.git_dir, "agentflow", f"{identity.id}.lock")
        self._file: BinaryIO | None = None

    def acquire(self, *, take_over: bool = False) -> None:
        if not self._path.parent.parent.is_dir():
            raise Refusal(
                "no-repository",
                f"The repository {self._path.parent.parent} is gone. If it has moved, run "
                "`agentflowctl status` in its new place. Else put it back, or retire the root with "
                "`agentflowctl clean`.",
            )
        self._path.parent.mkdir(exist_ok=True)
        self._file = self._file or try_lock(self._path)
        owner = self.named_home() or self._home
        if not self._file:
            raise Refusal("leased", f"A daemon with the home {owner.path} is running {self._id}.")
        if owner != self._home and owner.root_state(self._key).exists() and not take_over:
            self.release()
            raise Refusal(
                "leased",
                f"{self._id} belongs to the home {owner.path}. Set AGENTFLOW_HOME to that, or copy "
                f"{owner.root_state(self._key)} into this home and run `agentflowctl takeover`.",
            )
        if self.named_home() != self._home:
            self._file.truncate(0)
            self._file.write(os.fsencode(self._home.path))

    def named_home(self) -> Home | None:
        named = self._path.read_bytes() if self._path.exists() else b""
        return Home(Path(os.fsdecode(named))) if named else None

    def check(self) -> None:
        """A lock on a file that was deleted, replaced or moved away keeps nobody out."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self._file and os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()):
                return
        self.release()
        raise LeaseLost(f"the lease {self._path} was lost")

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
