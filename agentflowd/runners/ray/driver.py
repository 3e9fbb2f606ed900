"""The daemon's child that talks to Ray. It ends with the daemon.

Ray's calls block, it replaces signal handlers, and it ends its process when the head or the local
node is lost. None of that may happen to the daemon.
"""

import asyncio
import os
import pickle
import socket
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, BinaryIO

import ray
from ray import exceptions
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from agentflowd.core.common import Refusal
from agentflowd.ports import Unavailable
from agentflowd.runners.ray.messages import END, LENGTH, NodeGone, Place, frame

_SECONDS_TO_ANSWER = 5
_SECONDS_BETWEEN_LOOKS = 15
_CALLS_PER_NODE = 10_000  # Each running worker holds one open.


class Actor:
    """Ray sends this class by value, so it can speak even where agentflowd is not installed."""

    def __init__(self, controller: str, wanted: str) -> None:
        self._fault = None
        try:
            if (found := version("agentflowd")) != wanted:
                raise ImportError(f"it has version {found}")
            from agentflowd.runners.ray.node_entry import NodeActor
        except ImportError as error:
            self._fault = f"Install agentflowd[ray]=={wanted} in the Python that runs Ray: {error}."
        else:
            self._entry = NodeActor(controller, ray.get_runtime_context().get_temp_dir())

    async def call(self, request: bytes) -> bytes | str:
        return self._fault or await self._entry.call(request)

    async def stream(self, request: bytes) -> AsyncIterator[bytes | str]:
        if self._fault:
            yield self._fault
            return
        async for reply in self._entry.stream(request):
            yield reply


class Driver:
    """Each public method is a verb."""

    def __init__(self) -> None:
        self._actor_class: Any = ray.remote(Actor)
        self._actors: dict[Place, Any] = {}
        self._version = version("agentflowd")

    async def connect(self, address: str) -> AsyncIterator[None]:
        host, _, port = address.rpartition(":")
        try:
            # Ray would try for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_ANSWER).close()
            ray.init(address, namespace="agentflowd", log_to_driver=False)
        except exceptions.AuthenticationError:
            raise Refusal(
                "ray-token",
                f"Ray at {address} must use token authentication, and this machine must have its "
                "token in ~/.ray/auth_token: `ray get-auth-token` on the head prints it.",
            ) from None
        except (OSError, RuntimeError, ValueError) as error:
            raise Unavailable(
                f"Could not join Ray at {address}: {error}. The head must be up, and this machine "
                f"must be one of its nodes: `ray start --address={address} --num-cpus=0`."
            ) from None
        yield None

    async def nodes(self, needs: dict[str, float] | None) -> AsyncIterator[dict[str, str]]:
        yield await _nodes(needs or {})

    async def reserve(self, name: str, needs: dict[str, float]) -> AsyncIterator[str]:
        """Room for a launch, which outlasts this process. Gives the node."""

        def group() -> PlacementGroup:
            return _named(name) or ray.util.placement_group([needs], name=name, lifetime="detached")

        yield await _placed(await asyncio.to_thread(group), needs)

    async def unreserve(self, name: str) -> AsyncIterator[None]:
        if group := await asyncio.to_thread(_named, name):
            await asyncio.to_thread(ray.util.remove_placement_group, group)
        yield None

    async def borrow(self, needs: dict[str, float]) -> AsyncIterator[str]:
        """Room for a check, until the request is cancelled. Gives the node."""
        # Not in a thread: a cancelled one would leave the group behind.
        group = ray.util.placement_group([needs])
        try:
            yield await _placed(group, needs)
            await asyncio.Future()
        finally:
            await asyncio.to_thread(ray.util.remove_placement_group, group)

    async def call(self, place: Place, request: bytes) -> AsyncIterator[bytes]:
        actor = self._actor(place)
        try:
            with _cancelling(actor.call.remote(request)) as reply:
                found = await reply
        except exceptions.RayError as error:
            raise await self._explain(place, actor, error) from None
        yield self._accepted(place, found)

    async def stream(self, place: Place, request: bytes) -> AsyncIterator[bytes]:
        actor = self._actor(place)
        try:
            with _cancelling(actor.stream.remote(request)) as replies:
                async for reply in replies:
                    yield self._accepted(place, await reply)
        except exceptions.RayError as error:
            raise await self._explain(place, actor, error) from None

    def _actor(self, place: Place) -> Any:
        """It dies with this process, and its successor adopts the workers as a new daemon would."""
        if place not in self._actors:
            self._actors[place] = self._actor_class.options(
                num_cpus=0,
                max_restarts=0,
                max_task_retries=0,
                max_concurrency=_CALLS_PER_NODE,
                scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
            ).remote(place.controller, self._version)
        return self._actors[place]

    async def _explain(self, place: Place, actor: Any, error: Exception) -> Unavailable:
        may_live = isinstance(error, exceptions.ActorUnavailableError | exceptions.RayTaskError)
        if not may_live and self._actors.get(place) is actor:
            del self._actors[place]
        if name := (await _nodes({})).get(place.node):
            return Unavailable(f"Node {name} gave no answer: {error}")
        return NodeGone(f"Node {place.node[:8]} is lost.")

    def _accepted(self, place: Place, reply: bytes | str) -> bytes:
        if isinstance(reply, str):
            self._actors.pop(place, None)  # The next one sees what the owner has mended.
            raise Refusal("node-unfit", reply)
        return reply


@contextmanager
def _cancelling(task: Any) -> Iterator[Any]:
    try:
        yield task
    except asyncio.CancelledError:
        ray.cancel(task)
        raise


async def _nodes(needs: dict[str, float]) -> dict[str, str]:
    """The living nodes that are large enough, each with a name for people."""
    return {
        node["NodeID"]: f"{node['NodeName']} ({node['NodeID'][:8]})"
        for node in await asyncio.to_thread(ray.nodes)
        if node["Alive"] and all(node["Resources"].get(key, 0) >= needs[key] for key in needs)
    }


def _named(name: str) -> PlacementGroup | None:
    with suppress(ValueError):
        group: PlacementGroup = ray.util.get_placement_group(name)
        return group
    return None


async def _placed(group: PlacementGroup, needs: dict[str, float]) -> str:
    ready = asyncio.ensure_future(group.ready())
    try:
        while not (await asyncio.wait([ready], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            if not await _nodes(needs):
                raise Unavailable(f"No node of the Ray cluster offers {needs}.")
        await ready
    finally:
        ready.cancel()
    table: Any = await asyncio.to_thread(ray.util.placement_group_table, group)
    if not (node := table["bundles_to_node_id"][0]):
        raise Unavailable("The node that Ray chose was lost at once.")
    return str(node)


async def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    driver, loop = Driver(), asyncio.get_running_loop()
    under_way: dict[int, asyncio.Task[None]] = {}

    def say(number: int, value: object) -> None:
        replies.write(frame(number, value))
        replies.flush()

    async def perform(number: int, verb: str, arguments: tuple[object, ...]) -> None:
        try:
            async for value in getattr(driver, verb)(*arguments):
                say(number, value)
            say(number, END)
        except (Refusal, Unavailable) as error:
            say(number, error)
        except Exception as error:  # Ray's own types must not reach the daemon.
            say(number, Unavailable(f"Ray failed: {type(error).__name__}: {error}"))

    def take(number: int, verb: str | None, arguments: tuple[object, ...]) -> None:
        if verb:
            under_way[number] = loop.create_task(perform(number, verb, arguments))
            under_way[number].add_done_callback(lambda _: under_way.pop(number))
        elif number in under_way:
            under_way[number].cancel()

    def listen() -> None:
        """In a thread, so that the daemon's end is seen even while Ray blocks the loop."""
        try:
            while header := requests.read(LENGTH.size):
                loop.call_soon_threadsafe(
                    take, *pickle.loads(requests.read(*LENGTH.unpack(header)))
                )
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    await asyncio.Future()


if __name__ == "__main__":
    with open(os.dup(1), "wb") as channel:
        os.dup2(2, 1)  # Ray prints.
        asyncio.run(serve(sys.stdin.buffer, channel))
