"""How many checks run at once, across all roots, and which is next."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

import anyio
from sortedcontainers import SortedKeyList

from agentflowd.ports import Load

ALWAYS = 2  # These many run however busy the machine is.
_MOST_PER_CORE = 2
_IDLE_ENOUGH = 0.7  # Of a core.
_SECONDS_BETWEEN_LOOKS = 0.25
_LOOKAHEAD = 32


@dataclass(eq=False)
class Claim:
    rank: int
    can_wait: Callable[[], bool]  # If so, it takes only a core that nothing else would use.
    number: int = field(default_factory=count().__next__)
    granted: anyio.Event = field(default_factory=anyio.Event)


class Line:
    """One root's checks."""

    def __init__(self, slots: "CheckSlots", limit: Callable[[], int | None]) -> None:
        self._slots, self.limit = slots, limit
        self.waiting: SortedKeyList[Claim, tuple[int, int]] = SortedKeyList(
            key=lambda claim: (claim.rank, claim.number)
        )
        self.running: set[Claim] = set()

    @asynccontextmanager
    async def slot(self, claim: Claim) -> AsyncIterator[None]:
        self.waiting.add(claim)
        try:
            self._slots.admit(self)
            if not claim.granted.is_set():
                await claim.granted.wait()
            yield
        finally:
            self.waiting.discard(claim)
            self.running.discard(claim)
            self._slots.admit(self)

    def hurry(self, claim: Claim, rank: int) -> None:
        waits = claim in self.waiting
        self.waiting.discard(claim)
        claim.rank = min(claim.rank, rank)
        if waits:
            self.waiting.add(claim)
            self._slots.admit(self)


class CheckSlots:
    def __init__(self, load: Load) -> None:
        self._load = load
        self._lines: list[Line] = []  # Those in use. Whichever was served last stands last.
        self._idle = 0.0
        self._look: asyncio.TimerHandle | None = None

    def admit(self, changed: Line | None = None) -> None:
        if changed and changed not in self._lines:
            self._lines.append(changed)
        self._lines = [line for line in self._lines if line.waiting or line.running]
        while any(self._admit_one(line) for line in list(self._lines)):
            pass
        if not any(line.waiting and not _is_full(line) for line in self._lines):
            if self._look:
                self._look.cancel()
            self._look = None
        elif not self._look:
            self._look_later()

    def _admit_one(self, line: Line) -> bool:
        if not line.waiting or _is_full(line):
            return False
        running = [claim for each in self._lines for claim in each.running]
        has_core = self._idle >= _IDLE_ENOUGH and len(running) < _MOST_PER_CORE * self._load.cores
        # A root always has one, so that another's endless checks cannot stop it.
        claim: Claim | None = line.waiting[0] if has_core or not line.running else None
        if not claim and (line.limit() or sum(not x.can_wait() for x in running) < ALWAYS):
            claim = next((x for x in line.waiting.islice(0, _LOOKAHEAD) if not x.can_wait()), None)
        if not claim:
            return False
        self._idle -= 1
        line.waiting.remove(claim)
        line.running.add(claim)
        self._lines.remove(line)
        self._lines.append(line)
        claim.granted.set()
        return True

    def _look_later(self) -> None:
        """The first look only starts the measurement."""
        self._load.idle_cores()
        self._look = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_LOOKS, self._look_now)

    def _look_now(self) -> None:
        self._idle, self._look = self._load.idle_cores(), None
        self.admit()
        self._idle = 0


def _is_full(line: Line) -> bool:
    limit = line.limit()
    return limit is not None and len(line.running) >= limit
