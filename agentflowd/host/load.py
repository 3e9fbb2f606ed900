"""How many cores this machine has to spare."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CGROUP = Path("/sys/fs/cgroup")  # In a container, its own.
_LEAST_FREE_BYTES = 1 << 30
_LONGEST_SPAN = 1.0


class _Reading(NamedTuple):
    at: float
    idle: float  # In seconds, of all the cores that this process may use.
    used: float  # By the container.


class MachineLoad:
    def __init__(self, cgroup: Path = _CGROUP) -> None:
        self._cgroup, self._last = cgroup, _Reading(-_LONGEST_SPAN, 0, 0)
        affinity = getattr(os, "sched_getaffinity", None)
        self._usable = set(affinity(0) if affinity else range(os.cpu_count() or 1))
        self._quota = None
        with suppress(OSError, ValueError):
            allowed, period = (cgroup / "cpu.max").read_text().split()
            self._quota = int(allowed) / int(period)
        self.cores = min(len(self._usable), self._quota or len(self._usable))

    def idle_cores(self) -> float:
        import psutil

        times = enumerate(psutil.cpu_times(percpu=True))
        # A container may number its cores anew.
        ours = [each for n, each in times if n in self._usable] or psutil.cpu_times(percpu=True)
        used = self._counter("cpu.stat", "usage_usec") / 1e6
        last = self._last
        self._last = now = _Reading(time.monotonic(), sum(each.idle for each in ours), used)
        span = now.at - last.at
        if not 0 < span < _LONGEST_SPAN or self._free(psutil.virtual_memory().available) < 0:
            return 0
        idle = (now.idle - last.idle) / span
        return max(
            0, min(idle, self._quota - (now.used - last.used) / span) if self._quota else idle
        )

    def _free(self, available: int) -> int:
        with suppress(OSError, ValueError):
            most = int((self._cgroup / "memory.max").read_text())
            available = min(available, most - self._counter("memory.stat", "anon"))
        return available - _LEAST_FREE_BYTES

    def _counter(self, file: str, name: str) -> int:
        with suppress(OSError, ValueError, KeyError):
            return int(dict(map(str.split, (self._cgroup / file).read_text().splitlines()))[name])
        return 0
