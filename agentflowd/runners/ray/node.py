"""A node's side: the very runner that a daemon uses at home, over a mirror of the repository."""

import itertools
import os
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import anyio

from agentflowd import durable
from agentflowd.core.common import digest
from agentflowd.core.model import CommandRun, Route
from agentflowd.core.model.facts import Exit, PreparedWorktree, WorkerOutput
from agentflowd.places import Home
from agentflowd.ports import Check, Job, Placement, Site, Unavailable
from agentflowd.runners import file_changes, preflight, programs
from agentflowd.runners.local import LocalRunner
from agentflowd.runners.machine import Machine, Slots
from agentflowd.runners.ray import bundles, uncommitted
from agentflowd.runners.ray.mirror import Mirror
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded
from agentflowd.workspace.git import Repository

_given_slot: ContextVar[int] = ContextVar("slot")  # For the call that is being served.
_SPARE_SLOTS = 1000


class _GivenSlots(Slots):
    """`AGENTFLOW_SLOT` may name a database that all nodes share, so the controller gives it."""

    def take(self) -> int:
        """A worker that was given up may still hold the number here. Then a spare one serves."""
        choices = itertools.count(_given_slot.get(), _SPARE_SLOTS)
        slot = next(number for number in choices if number not in self._held)
        self._held[slot] = None
        return slot


@dataclass(unsafe_hash=True)
class NodeHome(Home):
    """One controller's folder inside the node's own home, whose logins it uses."""

    own: Home

    def login(self, provider: str) -> Path:
        return self.own.login(provider)


class Visit(NamedTuple):
    """Comes with each call, since any call may be the first that this process gets."""

    site: Site  # As the controller sees it.
    launches: tuple[str, ...]  # Those of the root that are placed here.
    controller_home: str


class Lack(NamedTuple):
    commits: list[str]
    tips: list[str]
    kit: bool


class Chunk(NamedTuple):
    """Part of a bundle on its way."""

    transfer: str
    content: bytes

    @property
    def is_last(self) -> bool:
        return len(self.content) < bundles.CHUNK_BYTES


class RayNode:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._home = machine, machine.home
        machine.slots = _GivenSlots(machine.home)
        self._mirrors: dict[str, Mirror] = {}
        self._opening = anyio.Lock(fast_acquire=True)
        self._runners: dict[str, LocalRunner] = {}
        self._held: dict[str, set[str]] = {}
        self._kits: dict[str, str] = {}
        self._transfers: dict[str, IO[bytes]] = {}

    async def lack(self, visit: Visit, commits: Collection[str], kit_stamp: str | None) -> Lack:
        mirror = await self._mirror(visit)
        stale = kit_stamp not in (None, self._kits.get(visit.site.key))
        return Lack(mirror.lacking(commits), mirror.tips(), stale)

    async def equip(self, visit: Visit, sent: uncommitted.Kit, stamp: str) -> None:
        site = await self._site(visit)
        async with self._opening:
            await threaded(uncommitted.unpack)(sent, site)
        self._kits[site.key] = stamp

    async def receive(
        self, visit: Visit, commits: Collection[str], chunk: Chunk, shallow: bytes | None
    ) -> None:
        """`shallow` comes with the first chunk alone."""
        mirror = await self._mirror(visit)
        if shallow is not None:
            await threaded(mirror.cut)(shallow)
            self._transfers[chunk.transfer] = tempfile.TemporaryFile(dir=self._home.state)  # noqa: SIM115
        bundle = self._transfer(chunk.transfer)
        await threaded(bundle.write)(chunk.content)
        if chunk.is_last:
            with self._transfers.pop(chunk.transfer):
                await threaded(mirror.receive)(bundle, commits)

    async def send(self, transfer: str) -> Chunk:
        bundle = self._transfer(transfer)
        chunk = Chunk(transfer, await threaded(bundle.read)(bundles.CHUNK_BYTES))
        if chunk.is_last:
            await self.abandon(transfer)
        return chunk

    async def abandon(self, transfer: str) -> None:
        if bundle := self._transfers.pop(transfer, None):
            bundle.close()

    async def blockers(
        self, visit: Visit, routes: Mapping[str, Route], tools: Collection[str]
    ) -> list[str]:
        """The site may be one that is never approved, so the root's runner does not get it."""
        site = await self._site(visit)
        folder = self._home.root_work(site.key) / "approved"
        approved = programs.ApprovedFiles(Repository(site.git_dir), site, folder)
        routes = {name: _moved(route, visit.site, site) for name, route in routes.items()}
        return await preflight.blockers(self._machine, approved, routes, tools)

    async def prepare(
        self, visit: Visit, placement: Placement, slot: int
    ) -> PreparedWorktree | CommandRun:
        runner, held = await self._runner(visit), self._held[visit.site.key]
        held.add(placement.launch)
        _given_slot.set(slot)
        try:
            return await runner.prepare(placement)
        finally:
            runner.retain(held)  # It may have been released meanwhile.

    async def run(self, visit: Visit, job: Job, *, stopping: bool) -> Exit:
        runner = await self._runner(visit)
        # An earlier attempt's session may lie on another node. The handoff alone is enough.
        at_hand = job.resume and await threaded(self._session(visit, job.resume).exists)()
        route = _moved(job.route, visit.site, runner.site)
        job = job.model_copy(update={"route": route, "resume": job.resume if at_hand else None})
        ended = await (runner.stop(job) if stopping else runner.run(job))
        if ended.session:
            await threaded(_touch)(self._session(visit, ended.session))
        return ended

    async def collect(
        self, visit: Visit, launch: str, ref: str, parents: Sequence[str], transfer: str
    ) -> tuple[WorkerOutput, Chunk]:
        output = await (await self._runner(visit)).collect(launch, ref, parents)
        return output, await self._offer(visit, output.commit, parents, transfer)

    async def release(self, visit: Visit, launch: str) -> None:
        runner, held = await self._runner(visit), self._held[visit.site.key]
        held.discard(launch)
        runner.retain(held)

    async def check(self, visit: Visit, check: Check, slot: int) -> CommandRun:
        _given_slot.set(slot)
        return await (await self._runner(visit)).check(check)

    async def regenerate(
        self, visit: Visit, check: Check, paths: Sequence[str], slot: int, transfer: str
    ) -> tuple[str, Chunk] | CommandRun:
        _given_slot.set(slot)
        made = await (await self._runner(visit)).regenerate(check, paths)
        if isinstance(made, CommandRun):
            return made
        return made, await self._offer(visit, made, [check.commit], transfer)

    async def await_login(self, provider: str, since: float) -> None:
        await file_changes.changed_since(self._home.login(provider), since)

    async def log(self, visit: Visit, launch: str, follow: bool, raw: bool) -> AsyncIterator[str]:
        async for text in (await self._runner(visit)).log(launch, follow=follow, raw=raw):
            yield text

    async def activity(self, key: str, launch: str) -> str:
        return self._runners[key].activity(launch) if key in self._runners else ""

    async def clean(self, visit: Visit) -> None:
        """The mirror stays, and in it whatever work was never collected."""
        key = visit.site.key
        await (await self._runner(visit)).clean()
        await threaded(files.remove)(self._home.root_state(key))
        for known in (self._runners, self._held, self._kits):
            known.pop(key, None)

    async def _offer(self, visit: Visit, commit: str, had: Sequence[str], transfer: str) -> Chunk:
        mirror = await self._mirror(visit)
        await threaded(mirror.keep)(commit)
        self._transfers[transfer] = await threaded(bundles.create)(
            mirror.git, [commit], had, self._home.state
        )
        return await self.send(transfer)

    def _transfer(self, name: str) -> IO[bytes]:
        with suppress(KeyError):
            return self._transfers[name]
        raise Unavailable("A node's process was replaced in the middle of a bundle.")

    def _session(self, visit: Visit, session: str) -> Path:
        return self._home.root_state(visit.site.key) / "sessions" / digest(session)[-32:]

    async def _runner(self, visit: Visit) -> LocalRunner:
        site = await self._site(visit)
        if not (runner := self._runners.get(site.key)):
            runner = self._runners[site.key] = LocalRunner(self._home, site, self._machine)
            # This ends the workers that were given up while their node was out of reach.
            runner.retain(self._held.setdefault(site.key, set(visit.launches)))
        if runner.site != site:
            runner.site = site
        return runner

    async def _site(self, visit: Visit) -> Site:
        hide(visit.controller_home)  # This node may be the controller's own machine.
        return visit.site.model_copy(
            update={
                "git_dir": (await self._mirror(visit)).git.git_dir,
                "checkout": str(self._home.root_work(visit.site.key) / "checkout"),
                "path": os.environ.get("PATH", os.defpath),
            }
        )

    async def _mirror(self, visit: Visit) -> Mirror:
        site = visit.site
        if site.git_dir not in self._mirrors:
            async with self._opening:
                if site.git_dir not in self._mirrors:
                    path = self._home.work / "mirrors" / f"{digest(site.git_dir)[-16:]}.git"
                    kind = bundles.object_format(site.base)
                    self._mirrors[site.git_dir] = await threaded(Mirror)(path, kind)
        return self._mirrors[site.git_dir]


def hide(*folders: str) -> None:
    """Keep them from everything that this process confines."""
    hidden = (*os.environ.get("AGENTFLOW_HIDDEN", "").split(os.pathsep), *folders)
    os.environ["AGENTFLOW_HIDDEN"] = os.pathsep.join(dict.fromkeys(filter(None, hidden)))


def _moved(route: Route, owners: Site, ours: Site) -> Route:
    """A program that is named by its path in the owner's checkout is the approved one here too."""

    def moved(word: str) -> str:
        before, found, path = word.partition(f"{owners.checkout}/")
        is_path = found and (not before or (before.startswith("-") and before.endswith("=")))
        return f"{before}{ours.checkout}/{path}" if is_path else word

    if route.provider != "command":
        return route
    words = {name: tuple(map(moved, getattr(route, name))) for name in ("command", "args")}
    return route.model_copy(update=words)


def _touch(path: Path) -> None:
    durable.make_folder(path.parent)
    durable.write(path, b"")
