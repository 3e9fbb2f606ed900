"""Looks for processes that no wrapper answers for."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentflowd.ports import Unavailable
from agentflowd.runners.sandbox.access import within

if TYPE_CHECKING:
    import psutil

KILL_SECONDS = 10


def inside(worktree: Path) -> list[int]:
    """The processes that work in a folder, but for the daemon's own git."""
    folder = str(worktree)
    try:
        found = [pid for pid, cwd in _working_folders() if within(cwd, folder)]
    except OSError as error:
        raise Unavailable(f"Could not list the processes: {error}") from error
    return [pid for pid in found if _is_foreign(pid)]


def end_survivors(worktree: Path, inbox: Path) -> None:
    """Return once nothing is left of a launch whose wrapper was killed.

    A process in the worktree that is not known to be the launch's is not killed.
    """
    end_marked(inbox)
    if strangers := inside(worktree):
        pids = " ".join(map(str, strangers))
        raise Unavailable(f"A worker's wrapper is gone, but {worktree} is in use: end {pids}.")


def end_marked(inbox: Path) -> None:
    """Kill each process that has this inbox in its environment, and what descends from it."""
    import psutil

    while True:
        survivors = []
        for process in psutil.process_iter():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if process.environ().get("AGENTFLOW_INBOX") == str(inbox):
                    survivors += [process, *process.children(recursive=True)]
        if not survivors:
            break
        for process in survivors:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if not all(map(_ends, survivors)):
            raise Unavailable(f"Processes of the worker with {inbox} outlive SIGKILL.")


def _ends(process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        for _ in range(KILL_SECONDS * 10):
            # Where nothing reaps orphans, a dead one stays a zombie and the wait never ends.
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        return False
    return True


def _is_foreign(pid: int) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return os.getpid() not in (pid, psutil.Process(pid).ppid())
    return False


def _working_folders() -> Iterator[tuple[int, str]]:
    if sys.platform == "linux":  # This is on every hand-off, and psutil takes ten times as long.
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):  # It has ended, is another user's, or is too deep to name.
                yield int(name), os.readlink(f"/proc/{name}/cwd")
    else:
        import psutil

        for process in psutil.process_iter(["cwd"]):
            yield process.pid, process.info["cwd"] or ""
