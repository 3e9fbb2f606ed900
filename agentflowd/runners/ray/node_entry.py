"""Lets Ray's calls into a `Node`.

Ray cancels a call natively, which would cut through anyio's shields and abandon a git that is at
work in a thread. So each call runs in a task of ours, and is cancelled by its scope.
"""

import asyncio
import os
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

import anyio
import structlog

from agentflowd.core.common import Refusal
from agentflowd.places import Home
from agentflowd.ports import Unavailable
from agentflowd.runners.machine import Machine
from agentflowd.runners.ray.node import NodeHome, RayNode, hide
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded

_SECONDS_FOR_LOCK = 30


class NodeActor:
    def __init__(self, controller: str, ray_folder: str) -> None:
        own = Home.from_environment()
        self._home = NodeHome(own.path / "nodes" / controller, own)
        # Ray's sockets start commands, and a daemon on this machine has keys.
        hide(ray_folder, str(own.path))
        self._node: asyncio.Future[RayNode] | None = None
        self._tasks: set[asyncio.Future[Any]] = set()

    async def call(self, request: bytes) -> bytes:
        method, args, kwargs = pickle.loads(request)
        return pickle.dumps(await self._guarded(lambda node: method(node, *args, **kwargs)))

    async def stream(self, request: bytes) -> AsyncIterator[bytes]:
        method, args, kwargs = pickle.loads(request)
        send, receive = anyio.create_memory_object_stream[object]()

        async def produce(node: RayNode) -> None:
            async with aclosing(method(node, *args, **kwargs)) as values:
                async for value in values:
                    await send.send(value)

        producer = asyncio.ensure_future(self._guarded(produce))
        producer.add_done_callback(lambda _: send.close())
        try:
            async for value in receive:
                yield pickle.dumps(value)
            if error := await producer:
                yield pickle.dumps(error)
        finally:
            producer.cancel()

    async def _guarded(self, work: Callable[[RayNode], Awaitable[object]]) -> object:
        """What the work gives, or the error to raise in the daemon."""
        scope = anyio.CancelScope()

        async def scoped() -> object:
            with scope:
                try:
                    return await work(await self._opened())
                except (Refusal, Unavailable) as error:
                    return error
                except Exception as error:
                    structlog.get_logger().exception("call-failed")
                    return Unavailable(f"On {os.uname().nodename}: {error!r}")
            return None

        try:
            return await asyncio.shield(self._start(scoped()))
        finally:
            scope.cancel()

    async def _opened(self) -> RayNode:
        if not self._node or (self._node.done() and self._node.exception()):
            self._node = asyncio.get_running_loop().create_future()
            self._start(self._live(self._node))
        if not self._node.done():
            await asyncio.wait([self._node], timeout=_SECONDS_FOR_LOCK)
        if not self._node.done():
            raise Unavailable(
                f"Another process holds {self._home.path} on {os.uname().nodename}. Two Ray nodes "
                "on one machine each need an AGENTFLOW_HOME of their own."
            )
        return self._node.result()

    async def _live(self, opened: asyncio.Future[RayNode]) -> None:
        try:
            await threaded(self._lock)()
            async with Machine(self._home) as machine:
                opened.set_result(RayNode(machine))
                await anyio.sleep_forever()
        except Exception as error:
            opened.set_exception(error)

    def _lock(self) -> None:
        """Waits until the actor of the daemon before is gone. It is held until we are."""
        self._home.own.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._held = files.locked(self._home.path / "lock")
        self._held.__enter__()

    def _start(self, work: Awaitable[object]) -> asyncio.Future[object]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
