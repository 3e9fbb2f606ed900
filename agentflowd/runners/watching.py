"""Waits for files to change."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

from agentflowd.workspace.command import threaded


async def changes(folder: Path) -> AsyncGenerator[None, None]:
    """Yields at once, then on each change, and after each quiet second.

    The quiet turns cover what changed before the watch began, which watchfiles does not announce.
    """
    yield
    import watchfiles

    await threaded(folder.mkdir)(parents=True, exist_ok=True)
    watch = watchfiles.awatch(
        folder, watch_filter=None, debounce=200, rust_timeout=1000, yield_on_timeout=True
    )
    async with aclosing(watch):
        async for _ in watch:
            yield


async def changed_since(folder: Path, moment: float) -> None:
    async with aclosing(changes(folder)) as turns:
        async for _ in turns:
            if await _last_written(folder) > moment:
                return


@threaded
def _last_written(folder: Path) -> float:
    latest = 0.0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                latest = max(latest, os.lstat(f"{parent}/{name}").st_mtime)
    return latest
