"""When a run has taken too long, said nothing for too long, or outstayed its result."""

import json
import os
import re
import time

from agentflowd.runners.wrapper import inbox
from agentflowd.runners.wrapper.order import Ending, WrapperOrder

MARKER_BYTES = 4096
OVERSLEPT = 1  # A wait that ends this many seconds late was suspended.
LONGEST_WAIT = 30  # So a suspension forgives, or is charged, no more than this.


class Deadlines:
    """Counts only time in which the program could run."""

    def __init__(self, order: WrapperOrder) -> None:
        self.order = order
        self.now = 0.0
        self._clock = time.monotonic()
        self._heard = 0.0
        self._open_tools = 0
        self._answered: float | None = None
        self._next_look = order.linger
        self._markers = [
            re.compile(pattern.encode()) if pattern else None
            for pattern in (order.tool_opened, order.tool_closed, order.answered)
        ]

    def advance(self, longest: float) -> None:
        # The monotonic clock stands still while the machine sleeps, but not while its processes
        # are stopped or a virtual machine is paused.
        before, self._clock = self._clock, time.monotonic()
        if self._clock - before <= longest + OVERSLEPT:
            self.now += self._clock - before

    def heard(self) -> None:
        self._heard = self.now

    def read(self, lines: bytearray) -> None:
        """Take note of whole lines of standard output."""
        if not any(self._markers):
            return
        start = 0
        while (end := lines.find(b"\n", start)) >= 0:
            line = lines[start : min(end, start + MARKER_BYTES)]
            opened, closed, answered = (bool(m and m.search(line)) for m in self._markers)
            self._open_tools = max(0, self._open_tools + opened - closed)
            if answered:
                self._answered = self.now
            start = end + 1

    def next_in(self) -> float:
        return max(0, min(LONGEST_WAIT, *(moment - self.now for moment, _ in self._due())))

    def passed(self) -> Ending | None:
        ending = next((ending for moment, ending in self._due() if moment <= self.now), None)
        if ending is None:
            return None
        age = self._result_age()
        if self._answered is not None:
            age = max(age or 0, self.now - self._answered)
        if ending != "exited":
            return ending if age is None else "exited"  # What has answered has not timed out.
        if age is not None and age >= self.order.linger:
            return "exited"
        # A result written at any time is seen before its time is up, and so is ended on time.
        self._next_look = self.now + self.order.linger - (age or 0)
        return None

    def _due(self) -> list[tuple[float, Ending]]:
        due: list[tuple[float, Ending]] = [(self.order.timeout, "timed-out")]
        if self.order.silence and not self._open_tools:
            due.append((self._heard + self.order.silence, "silent"))
        if self.order.result:
            due.append((self._next_look, "exited"))
        return due

    def _result_age(self) -> float | None:
        """Seconds since a complete result was written."""
        if not self.order.result:
            return None
        try:
            if isinstance(json.loads(inbox.read(self.order.result)), dict):
                return max(0, time.time() - os.lstat(self.order.result).st_ctime)
        except (OSError, ValueError, RecursionError, inbox.Unreadable):
            pass
        return None
