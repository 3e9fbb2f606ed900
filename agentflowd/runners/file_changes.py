"""Waits for files to change."""

import os
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

import anyio

from agentflowd.workspace.command import threaded


async def changes(folder: Path) -> AsyncGenerator[None, None]:
    """Yields at once, then on each change, and after each quiet second.

    The quiet turns cover what changed before the watch began, which watchfiles does not announce.
    """
    yield
    import watchfiles

    await threaded(folder.mkdir)(parents=True, exist_ok=True)
    stop = threading.Event()
    watch = watchfiles.watch(
        folder,
        watch_filter=None,
        debounce=200,
        rust_timeout=1000,
        yield_on_timeout=True,
        stop_event=stop,
    )
    own_thread = anyio.CapacityLimiter(1)  # `awatch` would take one of the few that git needs.
    try:
        while True:
            await anyio.to_thread.run_sync(
                partial(next, watch, None), abandon_on_cancel=True, limiter=own_thread
            )
            yield
    finally:
        stop.set()


async def changed_since(folder: Path, moment: float) -> None:
    async with aclosing(changes(folder)) as turns:
        async for _ in turns:
            if await _last_written(folder) > moment:
                return


@threaded
def _last_written(folder: Path) -> float:
    latest = 0.0
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                latest = max(latest, entry.stat().st_mtime)
    return latest
