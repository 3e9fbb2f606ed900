"""Finds and ends everything that the program started, whatever session it has moved to."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

LINUX = sys.platform == "linux"
PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    """A libc call whose integers are as wide as the kernel reads them."""
    widened = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    result: int = getattr(libc, function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def adopt_orphans() -> None:
    if LINUX:
        call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap() -> Iterator[tuple[int, int]]:
    """The children that have ended, each with its status as a shell would give it."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            yield ended[0], status if status >= 0 else 128 - status


def terminate(leader: int, *, spare_leader: bool) -> None:
    for pid in _descendants():
        if pid != leader or not spare_leader:
            _signal(pid, signal.SIGTERM)


def kill(leader: int | None = None) -> None:
    """Return once no child is left. On Linux every orphan becomes one."""
    if leader and not LINUX:
        for pid in (*_descendants(), -leader):
            _signal(pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in _descendants():
                    _signal(pid, signal.SIGKILL)
                os.waitpid(-1, 0)


def _signal(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents():
        children.setdefault(parent, []).append(pid)
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def _parents() -> Iterator[tuple[int, int]]:
    if not LINUX:
        for line in subprocess.check_output(["/bin/ps", "-Ao", "pid=,ppid="]).splitlines():
            pid, parent = line.split()
            yield int(pid), int(parent)
        return
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            yield int(name), int(file.read(512).rpartition(b")")[2].split()[1])
