"""All the roots of one daemon, and which of them a command means."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from agentflowd.core.common import Refusal, some
from agentflowd.core.flow import phases
from agentflowd.core.model.events.root import Approved
from agentflowd.core.model.facts import Notice
from agentflowd.host import memory
from agentflowd.places import root_key
from agentflowd.ports import is_disk_full
from agentflowd.store import root_folders
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor.real_world import RealWorld
from agentflowd.supervisor.root import Supervisor
from agentflowd.workspace.discovery import Location, discover, is_repository

_QUIET_SECONDS = 3600  # A disk at its limit fills and frees again and again.


class Roots:
    def __init__(self, world: RealWorld, tasks: TaskGroup) -> None:
        self.world, self._tasks = world, tasks
        self.all: dict[str, Supervisor] = {}
        self.approving = anyio.Lock()
        self._following = anyio.Lock(fast_acquire=True)

    async def open(self, identity: Identity, founding: Approved | None = None) -> Supervisor:
        supervisor = Supervisor(self.world, identity, founding)
        self._tasks.start_soon(run_watched, supervisor)
        await supervisor.until(lambda: not supervisor.opening)
        if founding and supervisor.problem:
            await supervisor.stop()
            raise supervisor.problem
        self.all[identity.key] = supervisor
        return supervisor

    async def close(self, supervisor: Supervisor) -> None:
        await supervisor.stop()
        del self.all[supervisor.identity.key]
        memory.give_back()

    async def rescan(self) -> None:
        """Open every root on disk that is not open, such as one moved here from another home."""
        found = root_folders.identities(self.world.home)
        await anyio.amap(self.open, [each for each in found if each.key not in self.all])

    def find(self, git_dir: str, name: str) -> Supervisor | None:
        named = (each for each in self.all.values() if each.identity.id == name)
        return next((each for each in named if each.identity.git_dir == git_dir), None)

    def new_identity(self, git_dir: str, name: str) -> Identity:
        """A root that has moved away from this path keeps the folders that it had."""
        identity = Identity(id=name, git_dir=git_dir)
        if identity.key in self.all and not self.find(git_dir, name):
            return Identity(id=name, git_dir=git_dir, folder=root_key(self.world.unique(), name))
        return identity

    async def follow(self, folder: str) -> str | None:
        """The folder's repository, with the roots that were moved or cloned along with it."""
        if not (place := discover(folder)):
            return None
        async with self._following:
            for supervisor in list(self.all.values()):
                if supervisor.identity.git_dir == place.common:
                    await supervisor.look_for_repository()
                if identity := await self._moved(supervisor, place):
                    await supervisor.stop()
                    root_folders.enrol(self.world.home, identity)
                    await self.open(identity)
        return place.common

    async def _moved(self, supervisor: Supervisor, place: Location) -> Identity | None:
        """Its lock file and its work are here, and its work is no longer where it was."""
        old, world = supervisor.identity, self.world
        new = Identity(id=old.id, git_dir=place.common, folder=old.key, checkout=place.top)
        if old.git_dir == new.git_dir:  # The linked worktree of its approval may be gone.
            root = None if supervisor.problem else supervisor.known
            return new if root and not os.path.isdir(root.approval.checkout) else None
        if world.lock(new).named_home() != world.home or self.find(place.common, old.id):
            return None
        with suppress(Refusal):
            root = supervisor.known or (await world.ledger(old).load())[0]
            if root and not await self._has(old, root.tip) and await self._has(new, root.tip):
                return new
        return None

    async def _has(self, identity: Identity, commit: str) -> bool:
        git_dir = identity.git_dir
        return is_repository(git_dir) and not await self.world.git(git_dir).missing([commit])

    async def matching(self, folder: str | None, name: str | None) -> list[Supervisor]:
        """Oldest first. Outside a repository, every root matches."""
        git_dir = await self.follow(folder) if folder else None
        here = [s for s in self.all.values() if git_dir in (None, s.identity.git_dir)]
        found = [s for s in here if name in (None, s.identity.id)]
        if name and not found:
            known = some([s.identity.id for s in here]) or "none"
            raise Refusal("unknown-root", f"There is no root {name!r} here. Known roots: {known}.")
        return sorted(found, key=lambda s: s.known.approved_at if s.known else 0)

    async def one(self, folder: str | None, name: str | None) -> Supervisor:
        found = await self.matching(folder, name)
        if not found:
            raise Refusal(
                "no-root", "No plan is approved here: begin with `agentflowctl run PLAN`."
            )
        if len({s.identity.git_dir for s in found}) > 1:
            raise Refusal(
                "ambiguous-root", "Several repositories have roots: name one with --root."
            )
        if len(active := current(found)) > 1:
            names = some([s.identity.id for s in active])
            raise Refusal(
                "ambiguous-root", f"Several roots are active ({names}): name one with -w."
            )
        return active[0]


def current(found: list[Supervisor]) -> list[Supervisor]:
    """The active roots, else the latest."""
    return [s for s in found if s.phase not in phases.OVER] or found[-1:]


@asynccontextmanager
async def open_roots(world: RealWorld) -> AsyncIterator[Roots]:
    async with anyio.create_task_group() as tasks:
        roots = Roots(world, tasks)
        await roots.rescan()
        yield roots
        for supervisor in list(roots.all.values()):
            tasks.start_soon(supervisor.stop)


async def run_watched(supervisor: Supervisor) -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_tell_of_full_disk, supervisor)
        await supervisor.run()
        tasks.cancel_scope.cancel()


async def _tell_of_full_disk(supervisor: Supervisor) -> None:
    """A full disk is the one halt that the journal cannot record."""

    def is_full() -> bool:
        faults = supervisor.faults.values()
        return is_disk_full(supervisor.problem) or any(each.is_disk_full for each in faults)

    world, root = supervisor.world, supervisor.identity.id
    body = "Work goes on by itself once there is room. `agentflowctl doctor` names the disk."
    while True:
        await supervisor.until(is_full)
        await world.notify(
            Notice(key=world.unique(), kind="halt", root=root, title="The disk is full", body=body)
        )
        await supervisor.until(lambda: not is_full())
        await world.clock.sleep_until(world.clock.now() + _QUIET_SECONDS)
