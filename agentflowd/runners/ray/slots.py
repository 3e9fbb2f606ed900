"""`AGENTFLOW_SLOT` may name a database that all nodes share, so the controller gives it out."""

import itertools
from contextvars import ContextVar

from agentflowd.runners.machine import Slots

given: ContextVar[int] = ContextVar("given")  # For the call that is being served.
_SPARE = 1000


class GivenSlots(Slots):
    def take(self) -> int:
        """A worker that was given up may still hold the number here. Then a spare one serves."""
        choices = itertools.count(given.get(), _SPARE)
        slot = next(number for number in choices if number not in self._held)
        self._held[slot] = None
        return slot
