"""Divides a root's wall clock: each moment is shared equally among all that runs in it."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentflowd.core.flow import time_spent
from agentflowd.core.model import Root
from agentflowd.core.model.events.root import TimeSpent
from agentflowd.core.model.facts import Activity
from agentflowd.ports import Clock

Outcome = TypeVar("Outcome")

_SECONDS_BETWEEN_RECORDS = 10


class Stopwatch:
    def __init__(self, root: Root, clock: Clock) -> None:
        self._root, self._clock = root, clock
        self._seconds = defaultdict[Activity, float](float, root.time_spent)
        self._calls = Counter[Activity]()
        self._read_at = root.timed_at
        self._share = 0.0  # What a call would have been given, had it run all along.

    def read(self) -> dict[Activity, float]:
        """A finished root's time stands still."""
        if self._root.finished_at:
            return self._root.time_spent
        self.advance(self._clock.now())
        return dict(self._seconds)

    def advance(self, now: float) -> None:
        """Call it before anything changes."""
        if self._root.started_at and self._read_at and now > self._read_at:
            running = self._calls + Counter[Activity](
                {"agents": time_spent.agents_at_work(self._root)}
            )
            running = running or Counter([time_spent.when_nothing_runs(self._root)])
            share = (now - self._read_at) / running.total()
            self._share += share
            for activity, count in running.items():
                self._seconds[activity] += share * count
        self._read_at = now

    def record(self, now: float, *, was_finished: bool) -> TimeSpent | None:
        """Now and then, an event to go with a commit that is written anyway."""
        root = self._root
        if root.finished_at:
            is_due = not was_finished
        else:
            is_due = (
                bool(root.started_at) and now - (root.timed_at or 0) >= _SECONDS_BETWEEN_RECORDS
            )
        if not is_due:
            return None
        return TimeSpent(seconds={name: round(x, 4) for name, x in self._seconds.items()})

    async def timed(self, activity: Activity, call: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """What the outcome says was spent on `setup` is counted as that."""
        self.advance(began := self._clock.now())
        before = self._share
        self._calls[activity] += 1
        try:
            outcome = await call()
        finally:
            self.advance(ended := self._clock.now())
            self._calls[activity] -= 1
        if (setup := getattr(outcome, "setup_seconds", 0)) and ended > began:
            moved = (self._share - before) * min(1, setup / (ended - began))
            self._seconds[activity] -= moved
            self._seconds["setup"] += moved
        return outcome
