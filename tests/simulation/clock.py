"""Virtual time: an event loop that jumps to its next timer, and a wall clock that can be set."""

import asyncio
import selectors

import anyio

from agentflowd.supervisor.concurrently import Signal

MINUTE, HOUR, DAY = 60, 3600, 86400


class _Skipper(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: every task waits, and no timer is set"
        self.now += timeout + 1e-6
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.now


class Clock:
    def __init__(self):
        self._offset, self._jumped = 1_800_000_000.0, Signal()

    def now(self):
        return round(self._offset + asyncio.get_running_loop().time(), 4)

    async def sleep_until(self, moment):
        while (left := moment - self.now()) > 0:
            with anyio.move_on_after(left + 1e-4):
                await self._jumped.next().wait()

    def jump(self, seconds):
        self._offset += seconds
        self._jumped.fire()
