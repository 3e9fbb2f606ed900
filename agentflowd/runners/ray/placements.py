"""What the controller keeps of a root's remote launches: where each is, and later its log."""

from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote, unquote

import anyio

from agentflowd import durable
from agentflowd.runners.machine import Machine, Seat
from agentflowd.runners.ray.messages import Place
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded

_BATCH_CHARS = 1 << 18


class Placements:
    """A launch is entered before room is reserved for it, with no node yet, so no room is lost."""

    def __init__(self, machine: Machine, key: str) -> None:
        self._folder = machine.home.root_state(key) / "ray"
        self._slots, self._holder = machine.slots, f"{key}@ray"
        self.places = {
            unquote(path.stem): Place(*path.read_text().split(" "))
            for path in self._folder.glob("*.place")
        }

    async def enter(self, launch: str, place: Place) -> None:
        self.places[launch] = place
        await threaded(self._folder.mkdir)(parents=True, exist_ok=True)
        await threaded(durable.write)(self._file(launch, "place"), " ".join(place).encode())

    async def slot(self, launch: str) -> int:
        """That of a launch which has been entered."""
        slot = self._slot_of(launch) or self._slots.take()
        await self._slots.keep(Seat(slot, self._holder, launch, worktree="", start=""))
        return slot

    async def strike(self, launch: str) -> None:
        if slot := self._slot_of(launch):
            self._slots.release(slot)
        await threaded(self._file(launch, "place").unlink)(missing_ok=True)
        self.places.pop(launch, None)

    async def drop_logs(self) -> None:
        await threaded(files.remove)(self._folder)

    def on(self, place: Place) -> tuple[str, ...]:
        return tuple(launch for launch, its in self.places.items() if its == place)

    async def keep_log(self, launch: str, texts: AsyncIterator[str], *, raw: bool) -> None:
        draft = self._file(launch, "unfinished")
        async with await anyio.open_file(draft, "w", encoding="utf-8", newline="") as file:
            async for text in texts:
                await file.write(text)
        await threaded(draft.replace)(self._log(launch, raw))

    async def kept_log(self, launch: str, *, raw: bool) -> AsyncIterator[str]:
        """Raises FileNotFoundError if none was kept."""
        path = self._log(launch, raw)
        async with await anyio.open_file(path, encoding="utf-8", newline="") as file:
            while lines := await threaded(file.wrapped.readlines)(_BATCH_CHARS):
                yield "".join(lines)

    def _slot_of(self, launch: str) -> int | None:
        seats = self._slots.seats(self._holder)
        return next((seat.slot for seat in seats if seat.launch == launch), None)

    def _log(self, launch: str, raw: bool) -> Path:
        return self._file(launch, "raw" if raw else "log")

    def _file(self, launch: str, kind: str) -> Path:
        return self._folder / f"{quote(launch, safe='')}.{kind}"
