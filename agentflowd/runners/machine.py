"""What the roots of one daemon share: slots, the sandbox, the fork server and background work."""

import itertools
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Self
from weakref import WeakValueDictionary

import anyio
import structlog

from agentflowd import durable
from agentflowd.core.common import Refusal
from agentflowd.places import Home
from agentflowd.ports import DiskFull, Unavailable
from agentflowd.runners.layer_store import LayerStore
from agentflowd.runners.sandbox.backends import Backend, Off
from agentflowd.runners.sandbox.probe import probe
from agentflowd.runners.spawner import Spawner
from agentflowd.runners.wrapper.order import ExitRecord, WrapperOrder
from agentflowd.runners.wrapper.space import NO_SPACE
from agentflowd.workspace.command import threaded

_WRITTEN_BACK_SECONDS = 60  # By then the system has written the files, and a sync costs little.


@dataclass(frozen=True)
class Seat:
    """The slot and the worktree that a launch holds."""

    slot: int
    root: str
    launch: str
    worktree: str
    start: str  # The commit that it was given.


class Slots:
    """Small numbers that no two runs have at once. Those of launches outlast the daemon."""

    def __init__(self, home: Home) -> None:
        self._folder = home.state / "slots"
        self._folder.mkdir(exist_ok=True)
        found = (Seat(**json.loads(path.read_bytes())) for path in self._folder.glob("*.json"))
        self._held: dict[int, Seat | None] = {seat.slot: seat for seat in found}

    def seats(self, root: str) -> list[Seat]:
        return [seat for seat in self._held.values() if seat and seat.root == root]

    def take(self) -> int:
        slot = next(number for number in itertools.count(1) if number not in self._held)
        self._held[slot] = None
        return slot

    async def keep(self, seat: Seat) -> None:
        self._held[seat.slot] = seat
        content = json.dumps(asdict(seat)).encode()
        await threaded(durable.write)(self._folder / f"{seat.slot}.json", content)

    def release(self, slot: int) -> None:
        if self._held.pop(slot, None):
            (self._folder / f"{slot}.json").unlink(missing_ok=True)


class Machine(anyio.AsyncContextManagerMixin):
    def __init__(self, home: Home) -> None:
        self.home = home
        self.scratch = home.work / "tmp"
        for folder in (home.path, home.state, home.run, home.work, self.scratch):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.slots = Slots(home)
        self.spawner = Spawner()
        self.layers = LayerStore(home.work / "layers")
        self.setting_up: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()  # By recipe.
        self._will_sync = False
        self._sandboxes: dict[str, Backend] = {"off": Off()}
        self._probing = anyio.Lock()
        self.opening_pane = anyio.Lock()  # Two at once would each make the root a session.

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        failure = None
        try:
            async with anyio.create_task_group() as self._tasks:
                self.soon(self._warm_up)
                try:
                    yield self
                except Exception as error:
                    failure = error  # The caller's own, which it does not expect in a group.
                self._tasks.cancel_scope.cancel()
        finally:
            self.spawner.close()
        if failure:
            raise failure

    def soon(self, chore: Callable[[], Awaitable[object]]) -> anyio.TaskHandle[None]:
        """Work that nobody waits for, and whose failure is not the daemon's."""

        async def guarded() -> None:
            try:
                await chore()
            except Exception as error:
                structlog.get_logger().warning("chore-failed", error=repr(error))

        return self._tasks.start_soon(guarded)

    def tend_layers(self) -> None:
        """After a draft was sealed or given up."""
        self.soon(threaded(self.layers.trim))
        if not self._will_sync:
            self._will_sync = True
            self.soon(self._sync_layers)

    async def _sync_layers(self) -> None:
        await anyio.sleep(_WRITTEN_BACK_SECONDS)
        self._will_sync = False
        marks = await threaded(self.layers.unsynced)()
        await anyio.run_process(["sync"], env={"PATH": os.defpath})
        for mark in marks:
            with suppress(FileNotFoundError):
                mark.touch()

    async def sandbox(self, mode: str = "auto") -> Backend:
        """The back end that `sandbox.mode` means here. Refuses when none works."""
        if mode not in self._sandboxes:
            async with self._probing:
                if mode not in self._sandboxes:
                    self._sandboxes[mode] = await probe(mode, self.scratch, self.run)
        return self._sandboxes[mode]

    async def run(self, order: WrapperOrder) -> ExitRecord:
        """Run something that dies with the daemon, and with a cancelled caller."""
        record = await self.spawner.run(order)
        if record and record.ending == "lost" and record.output:
            raise (DiskFull if record.output == NO_SPACE else Unavailable)(record.output)
        if record is None or record.ending in ("lost", "stopped"):
            raise Unavailable("The command's wrapper was killed before the command ended.")
        return record

    async def _warm_up(self) -> None:
        with suppress(Refusal):  # Preflight reports it, to the roots that need a sandbox.
            await self.sandbox()
