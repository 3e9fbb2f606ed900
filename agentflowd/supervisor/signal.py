"""Wakes all who wait for a root to change."""

import anyio


class Signal:
    def __init__(self) -> None:
        self._next: anyio.Event | None = None

    def next(self) -> anyio.Event:
        """Take this before looking at the state, so that no change falls in between."""
        self._next = self._next or anyio.Event()
        return self._next

    def fire(self) -> None:
        if self._next:
            self._next.set()
            self._next = None
