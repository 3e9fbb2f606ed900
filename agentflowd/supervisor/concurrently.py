"""Runs calls at once, failing as a single call would, and wakes those who wait."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar, cast

import anyio

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Other = TypeVar("Other")
Call = Callable[[], Awaitable[Outcome]]


async def each(call: Callable[[Item], Awaitable[Outcome]], items: Sequence[Item]) -> list[Outcome]:
    if len(items) < 2:
        return [await call(item) for item in items]
    try:
        return await anyio.amap(cast(Any, call), items)
    except ExceptionGroup as errors:
        raise first_of(errors) from None


async def both(first: Call[Outcome], second: Call[Other]) -> tuple[Outcome, Other]:
    calls: list[Call[Any]] = [first, second]
    one, other = await each(lambda call: call(), calls)
    return one, other


def first_of(error: Exception) -> Exception:
    return first_of(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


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
