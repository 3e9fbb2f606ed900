"""Moves commits between the owner's repository and the nodes' mirrors."""

import tempfile
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

import anyio

from agentflowd.runners.ray import bundles, uncommitted
from agentflowd.runners.ray.cluster import Cluster
from agentflowd.runners.ray.messages import Place
from agentflowd.runners.ray.node import Chunk, RayNode, Visit
from agentflowd.workspace.command import GitCommand, threaded


class CommitTransfer:
    def __init__(self, cluster: Cluster, git: GitCommand) -> None:
        self._cluster, self._git = cluster, git
        self._scratch = cluster.machine.home.state
        # Launches that start together need one base, which should travel once.
        self._sending: dict[Place, anyio.Lock] = defaultdict(anyio.Lock)

    async def supply(
        self, place: Place, visit: Visit, commits: Collection[str], *, with_kit: bool = True
    ) -> None:
        """Send the node what it lacks of these commits, of the approved one, and of the kit."""
        call, site = self._cluster.call, visit.site
        stamp = await threaded(uncommitted.stamp)(self._git, site) if with_kit else None
        async with self._sending[place]:
            lack = await call(place, RayNode.lack, visit, [site.base, *commits], stamp)
            if stamp and lack.kit:
                await call(
                    place,
                    RayNode.equip,
                    visit,
                    await threaded(uncommitted.pack)(self._git, site),
                    stamp,
                )
            if lack.commits:
                await self._send(place, visit, lack.commits, lack.tips)

    @contextmanager
    def transfer(self, place: Place) -> Iterator[str]:
        """Names a bundle on its way, which the node drops if it never gets there."""
        name = uuid.uuid4().hex
        try:
            yield name
        except BaseException:
            self._cluster.machine.soon(partial(self._cluster.call, place, RayNode.abandon, name))
            raise

    async def fetch(self, place: Place, chunk: Chunk) -> None:
        """Take in the bundle that begins with this chunk."""
        with tempfile.TemporaryFile(dir=self._scratch) as bundle:
            await threaded(bundle.write)(chunk.content)
            while not chunk.is_last:
                chunk = await self._cluster.call(place, RayNode.send, chunk.transfer)
                await threaded(bundle.write)(chunk.content)
            await threaded(bundles.unpack)(self._git, bundle)

    async def _send(self, place: Place, visit: Visit, commits: list[str], tips: list[str]) -> None:
        had = await threaded(bundles.known)(self._git, tips) if tips else []
        bundle = await threaded(bundles.create)(self._git, commits, had, self._scratch)
        with bundle, self.transfer(place) as name:
            shallow: bytes | None = await threaded(bundles.shallow)(self._git)
            while True:
                chunk = Chunk(name, await threaded(bundle.read)(bundles.CHUNK_BYTES))
                await self._cluster.call(place, RayNode.receive, visit, commits, chunk, shallow)
                if chunk.is_last:
                    return
                shallow = None
