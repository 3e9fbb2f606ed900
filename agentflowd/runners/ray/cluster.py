"""The daemon's one connection to Ray, which its roots share. It is made at first use."""

import importlib.util
import itertools
import math
import os
import pickle
import subprocess
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectSendStream
from pydantic import Field, field_validator

from agentflowd import durable
from agentflowd.core.common import Refusal, Value
from agentflowd.host.settings import read_settings
from agentflowd.ports import Unavailable
from agentflowd.runners.machine import Machine
from agentflowd.runners.ray.messages import END, LENGTH, Place, frame
from agentflowd.runners.ray.node import RayNode
from agentflowd.workspace.command import threaded

P = ParamSpec("P")
T = TypeVar("T")

_SECONDS_TO_JOIN = 90
_RAY_VARIABLES = {
    # Ray's ports run any code for whoever reaches them, and a worker's network is open.
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


Resources = Annotated[
    dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)
]


class Settings(Value):
    """Which cluster, and what a worker and a check need of it."""

    address: str
    worker: Resources = Field({"CPU": 1})
    check: Resources = Field({"CPU": 1})

    @field_validator("address")
    @classmethod
    def _is_host_and_port(cls, address: str) -> str:
        host, _, port = address.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 1 << 16:
            raise ValueError("write the head's HOST:PORT, as given to `ray start --address`")
        return address


def ray_settings() -> Settings:
    advice = 'No cluster is named: write `address = "HOST:PORT"` there.'
    return read_settings(Settings, "ray", advice)


class Link:
    """One driver process, and the requests that are under way in it."""

    def __init__(self, process: Process, settings: Settings, controller: str, log: str) -> None:
        self.settings, self.controller = settings, controller
        self.is_open = True
        self._process = process
        self._ended = f"The connection to Ray has ended: see {log}."
        self._numbers = itertools.count()
        self._waiting: dict[int, MemoryObjectSendStream[Any]] = {}
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](math.inf)

    async def serve(self) -> None:
        assert self._process.stdout
        replies = BufferedByteReceiveStream(self._process.stdout)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._write)
                with suppress(anyio.IncompleteRead):
                    while True:
                        size = LENGTH.unpack(await replies.receive_exactly(LENGTH.size))
                        number, value = pickle.loads(await replies.receive_exactly(*size))
                        if number in self._waiting:
                            self._waiting[number].send_nowait(value)
                tasks.cancel_scope.cancel()
        finally:
            self.close()
            with anyio.CancelScope(shield=True):
                await self._process.aclose()

    def close(self) -> None:
        self.is_open = False
        for waiting in self._waiting.values():
            waiting.send_nowait(Unavailable(self._ended))
        with suppress(ProcessLookupError):
            self._process.kill()

    @contextmanager
    def request(self, verb: str, *arguments: object) -> Iterator[Callable[[], Awaitable[Any]]]:
        """Gives a function that waits for the next value. Leaving cancels what is under way."""
        if not self.is_open:
            raise Unavailable(self._ended)
        number = next(self._numbers)
        self._waiting[number], values = anyio.create_memory_object_stream[Any](math.inf)

        async def following() -> Any:
            if isinstance(value := await values.receive(), Exception):
                raise value
            return value

        self._outbox.send_nowait(frame(number, verb, arguments))
        try:
            yield following
        finally:
            self._outbox.send_nowait(frame(number, None, ()))
            self._waiting.pop(number).close()
            values.close()

    async def ask(self, verb: str, *arguments: object) -> Any:
        with self.request(verb, *arguments) as following:
            return await following()

    async def _write(self) -> None:
        assert self._process.stdin
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in self._unsent:
                await self._process.stdin.send(message)


class Cluster:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._link: Link | None = None
        self._joining = anyio.Lock(fast_acquire=True)

    async def nodes(self) -> dict[Place, str]:
        """Where a worker or a check could be placed, each with a name for people.

        Each preflight asks this, so it is also where a change of the settings takes effect.
        """
        link = await self._joined()
        settings = await threaded(ray_settings)()
        if settings.address != link.settings.address:
            link.close()
            link = await self._joined()
        link.settings = settings
        found: dict[str, str] = {}
        for needs in (link.settings.worker, link.settings.check):
            if not (fitting := await link.ask("nodes", needs)):
                raise Refusal(
                    "no-node",
                    f"No node of the Ray cluster offers {needs}: add one, or ask for less in "
                    "ray.toml.",
                )
            found |= fitting
        return {Place(node, link.controller): name for node, name in found.items()}

    async def controller(self) -> str:
        return (await self._joined()).controller

    async def reserve(self, name: str) -> str:
        """Wait until Ray has room for a worker, and give the node. Asking again takes no more."""
        link = await self._joined()
        return str(await link.ask("reserve", name, link.settings.worker))

    async def unreserve(self, name: str) -> None:
        await (await self._joined()).ask("unreserve", name)

    @asynccontextmanager
    async def room_for_check(self) -> AsyncIterator[Place]:
        link = await self._joined()
        with link.request("borrow", link.settings.check) as following:
            yield Place(await following(), link.controller)

    async def call(
        self,
        place: Place,
        method: Callable[Concatenate[RayNode, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        request = pickle.dumps((method, args, kwargs))
        outcome: T = _opened(await (await self._joined()).ask("call", place, request))
        return outcome

    async def stream(
        self,
        place: Place,
        method: Callable[Concatenate[RayNode, P], AsyncIterator[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> AsyncIterator[T]:
        request = pickle.dumps((method, args, kwargs))
        with (await self._joined()).request("stream", place, request) as following:
            while (reply := await following()) is not END:
                yield _opened(reply)

    async def _joined(self) -> Link:
        async with self._joining:
            if not self._link or not self._link.is_open:
                self._link = await self._join()
            return self._link

    async def _join(self) -> Link:
        settings, controller = await self._prerequisites()
        log = self.machine.home.state / "ray.log"
        with anyio.CancelScope(shield=True), log.open("wb") as errors:
            process = await anyio.open_process(
                [sys.executable, "-P", "-m", f"{__package__}.driver"],
                stdin=subprocess.PIPE,
                stderr=errors,
                cwd="/",
                env=os.environ | _RAY_VARIABLES,
                start_new_session=True,
            )
            link = Link(process, settings, controller, str(log))
            self.machine.soon(link.serve)
        try:
            with anyio.move_on_after(_SECONDS_TO_JOIN):
                await link.ask("connect", settings.address)
                return link
            raise Unavailable(f"Ray at {settings.address} gave no answer: see {log}.")
        except BaseException:
            link.close()
            raise

    @threaded
    def _prerequisites(self) -> tuple[Settings, str]:
        if not importlib.util.find_spec("ray"):
            raise Refusal(
                "ray-missing",
                'The runner "ray" needs an extra: install `agentflowd[ray]` in the daemon\'s '
                f"Python, {sys.executable}.",
            )
        settings = ray_settings()
        # Two owners who share a cluster may well have homes with one path.
        name = self.machine.home.state / "ray.id"
        if not name.exists():
            durable.write(name, uuid.uuid4().hex[:8].encode())
        return settings, name.read_text()


def _opened(reply: bytes) -> Any:
    if isinstance(outcome := pickle.loads(reply), Exception):
        raise outcome
    return outcome
