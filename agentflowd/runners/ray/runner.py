"""Runs one root's workers and checks on a Ray cluster: the `ports.Runner` adapter."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

import anyio
import anyio.lowlevel
import structlog

from agentflowd.core.common import Refusal, some
from agentflowd.core.model import CommandRun, Route
from agentflowd.core.model.facts import Exit, PreparedWorktree, WorkerOutput
from agentflowd.ports import Check, Job, Placement, Site, Unavailable
from agentflowd.runners.ray import uncommitted
from agentflowd.runners.ray.cluster import Cluster
from agentflowd.runners.ray.commit_transfer import CommitTransfer
from agentflowd.runners.ray.messages import NodeGone, Place
from agentflowd.runners.ray.node import RayNode, Visit
from agentflowd.runners.ray.placements import Placements
from agentflowd.workspace import objects
from agentflowd.workspace.command import threaded
from agentflowd.workspace.git import Repository

T = TypeVar("T")

_LONGEST_STALENESS = 10  # Of the line on what a worker last did, in seconds.
_LONGEST_BACKOFF = 60


class RayRunner:
    def __init__(self, cluster: Cluster, site: Site) -> None:
        self.site = site
        self._cluster, self._call = cluster, cluster.call
        self._home = cluster.machine.home
        self._repository = Repository(site.git_dir)
        self._commits = CommitTransfer(cluster, self._repository.git)
        self._placements = Placements(cluster.machine, site.key)
        self._leaving: set[str] = set()
        self._releasing: dict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._activity: dict[str, str] = {}
        self._closed = False

    async def blockers(self, routes: Mapping[str, Route], tools: Collection[str]) -> list[str]:
        async def of_node(place: Place) -> list[str]:
            visit = self._visit(place)
            try:
                await self._commits.supply(place, visit, (), with_kit=False)
                return await self._call(place, RayNode.blockers, visit, dict(routes), list(tools))
            except Refusal as refusal:
                return [refusal.message]

        if found := await threaded(
            lambda: [*uncommitted.blockers(self._repository.git, self.site.base)]
        )():
            return found
        try:
            by_node = await self._on_each_node(of_node)
        except Refusal as refusal:
            return [refusal.message]
        nodes: dict[str, list[str]] = defaultdict(list)
        for name, blockers in sorted(by_node.items()):
            for blocker in blockers:
                nodes[blocker].append(name)
        return [
            f"{blocker} That is on {some(names)}, whose PATH is that of its `ray start`."
            for blocker, names in nodes.items()
        ]

    async def prepare(self, placement: Placement) -> PreparedWorktree | CommandRun:
        place = await self._place(placement.launch)
        visit, slot = self._visit(place), await self._placements.slot(placement.launch)
        try:
            await self._commits.supply(place, visit, [placement.start, placement.base])
            return await self._call(place, RayNode.prepare, visit, placement, slot)
        except NodeGone:
            # No worker has run, so the next try may have any node.
            await self._placements.enter(placement.launch, place._replace(node=""))
            raise

    async def run(self, job: Job) -> Exit:
        watching = self._cluster.machine.soon(partial(self._watch, job.launch))
        try:
            return await self._run(job, stopping=False)
        finally:
            watching.cancel()
            self._activity.pop(job.launch, None)

    async def stop(self, job: Job) -> Exit:
        return await self._run(job, stopping=True)

    async def collect(self, launch: str, ref: str, parents: Sequence[str]) -> WorkerOutput:
        try:
            place = self._whereabouts(launch)
            visit = self._visit(place)
            await self._commits.supply(place, visit, parents, with_kit=False)
            with self._commits.transfer(place) as transfer:
                output, chunk = await self._call(
                    place, RayNode.collect, visit, launch, ref, list(parents), transfer
                )
                await self._commits.fetch(place, chunk)
        except NodeGone:
            # A daemon that was killed may have fetched the work already.
            commit = await self._repository.resolve(ref) or parents[0]
            output = WorkerOutput(commit=commit, gone=True)
        await threaded(objects.write_ref)(self._repository.git, ref, output.commit)
        if launch in self._placements.places:  # Its checks may be waiting for this very room.
            await self._cluster.unreserve(self._reservation(launch))
        return output

    def retain(self, launches: Collection[str]) -> None:
        for launch in self._placements.places.keys() - launches - self._leaving:
            self._leaving.add(launch)
            self._cluster.machine.soon(partial(self._release_in_the_end, launch))

    async def check(self, check: Check) -> CommandRun:
        async with self._checker(check) as (place, slot):
            return await self._call(place, RayNode.check, self._visit(place), check, slot)

    async def regenerate(self, check: Check, paths: Sequence[str]) -> str | CommandRun:
        async with self._checker(check) as (place, slot):
            with self._commits.transfer(place) as transfer:
                made = await self._call(
                    place,
                    RayNode.regenerate,
                    self._visit(place),
                    check,
                    list(paths),
                    slot,
                    transfer,
                )
                if isinstance(made, CommandRun):
                    return made
                await self._commits.fetch(place, made[1])
        # Made again here, since it may land: with the owner's identity and signature.
        return await self._repository.restore(check.commit, made[0], paths)

    async def await_login(self, route: Route, since: float) -> None:
        with anyio.CancelScope() as waiting:

            async def on_node(place: Place) -> None:
                await self._call(place, RayNode.await_login, route.provider, since)
                waiting.cancel()

            await self._on_each_node(on_node)
            raise Unavailable("Every node was lost.")

    async def log(self, launch: str, *, follow: bool, raw: bool) -> AsyncIterator[str]:
        try:
            async for text in self._log(launch, follow=follow, raw=raw):
                yield text
        except NodeGone:
            yield "[the node that holds this log is lost]\n"
        except (Refusal, Unavailable) as error:
            yield f"[this log is out of reach: {error}]\n"

    def activity(self, launch: str) -> str:
        return self._activity.get(launch, "")

    async def clean(self) -> None:
        """A cluster that has been taken down must not keep a root from being retired."""
        try:
            for launch in list(self._placements.places):
                await self._release(launch)
            await self._on_each_node(lambda at: self._call(at, RayNode.clean, self._visit(at)))
        except (Refusal, Unavailable) as error:
            structlog.get_logger().warning(
                "nodes-not-cleaned", root=self.site.key, cause=str(error)
            )
            for launch in list(self._placements.places):
                await self._placements.strike(launch)
        await self._placements.drop_logs()

    async def aclose(self) -> None:
        """Workers go on, and the root's next runner releases what is left."""
        self._closed = True

    def _visit(self, place: Place) -> Visit:
        return Visit(self.site, self._placements.on(place), str(self._home.path))

    def _whereabouts(self, launch: str) -> Place:
        place = self._placements.places.get(launch)
        if not place or not place.node:
            raise NodeGone(f"Launch {launch} is on no node.")
        return place

    def _reservation(self, launch: str) -> str:
        return f"{self._placements.places[launch].controller}/{self.site.key}/{launch}"

    async def _place(self, launch: str) -> Place:
        if launch not in self._placements.places:
            await self._placements.enter(launch, Place("", await self._cluster.controller()))
        if not (place := self._placements.places[launch]).node:
            place = place._replace(node=await self._cluster.reserve(self._reservation(launch)))
            await self._placements.enter(launch, place)
        return place

    @asynccontextmanager
    async def _checker(self, check: Check) -> AsyncIterator[tuple[Place, int]]:
        slots = self._cluster.machine.slots
        async with self._cluster.room_for_check() as place:
            await self._commits.supply(place, self._visit(place), [check.commit, check.base])
            slot = slots.take()
            try:
                yield place, slot
            finally:
                slots.release(slot)

    async def _run(self, job: Job, *, stopping: bool) -> Exit:
        try:
            place = self._whereabouts(job.launch)
            return await self._call(place, RayNode.run, self._visit(place), job, stopping=stopping)
        except NodeGone as error:
            return Exit(ending="gone", last_words=str(error))

    async def _watch(self, launch: str) -> None:
        pause = 0.5
        while True:
            await anyio.sleep(pause)
            pause = min(2 * pause, _LONGEST_STALENESS)
            with suppress(Refusal, Unavailable):
                place, key = self._whereabouts(launch), self.site.key
                line = await self._call(place, RayNode.activity, key, launch)
                await anyio.lowlevel.checkpoint_if_cancelled()  # The run may just have ended.
                self._activity[launch] = line

    async def _log(self, launch: str, *, follow: bool, raw: bool) -> AsyncIterator[str]:
        if launch in self._placements.places:
            place = self._whereabouts(launch)
            visit = self._visit(place)
            texts = self._cluster.stream(place, RayNode.log, visit, launch, follow, raw)
        else:
            texts = self._placements.kept_log(launch, raw=raw)
        try:
            async for text in texts:
                yield text
        except FileNotFoundError:
            raise NodeGone from None

    async def _release_in_the_end(self, launch: str) -> None:
        pause = 1
        while not self._closed:
            with suppress(Refusal, Unavailable, OSError):
                await self._release(launch)
                break
            await anyio.sleep(pause := min(2 * pause, _LONGEST_BACKOFF))
        self._leaving.discard(launch)

    async def _release(self, launch: str) -> None:
        """Free its worktree and its room, and keep its log, which should outlast its node."""
        async with self._releasing[launch]:
            if launch in self._placements.places:
                await self._cluster.unreserve(self._reservation(launch))
                with suppress(NodeGone):
                    place = self._whereabouts(launch)
                    await self._call(place, RayNode.release, self._visit(place), launch)
                    for raw in (False, True):
                        texts = self._log(launch, follow=False, raw=raw)
                        await self._placements.keep_log(launch, texts, raw=raw)
                await self._placements.strike(launch)
        self._releasing.pop(launch, None)

    async def _on_each_node(self, call: Callable[[Place], Awaitable[T]]) -> dict[str, T]:
        """The answers by the nodes' names. A node that is lost meanwhile no longer counts."""
        answers: dict[str, T] = {}

        async def ask(place: Place) -> None:
            with suppress(NodeGone):
                answers[nodes[place]] = await call(place)

        nodes = await self._cluster.nodes()
        try:
            await anyio.amap(ask, nodes)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return answers
