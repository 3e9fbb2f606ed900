"""All the roots of one daemon, and which of them a command means."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from agentflowd.core import lifecycle
from agentflowd.core.base import Refusal
from agentflowd.core.events.root import Approved
from agentflowd.core.text import some
from agentflowd.host import memory
from agentflowd.store import shelf
from agentflowd.store.shelf import Identity
from agentflowd.supervisor.assembly import RealWorld
from agentflowd.supervisor.full_disk import run_watched
from agentflowd.supervisor.root import Supervisor
from agentflowd.workspace.checkout import locate


class Roots:
    def __init__(self, world: RealWorld, tasks: TaskGroup) -> None:
        self.world, self._tasks = world, tasks
        self.all: dict[str, Supervisor] = {}
        self.approving = anyio.Lock()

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
        async with anyio.create_task_group() as tasks:
            for identity in shelf.identities(self.world.home):
                if identity.key not in self.all:
                    tasks.start_soon(self.open, identity)

    async def matching(self, folder: str | None, name: str | None) -> list[Supervisor]:
        """Oldest first. Outside a repository, every root matches."""
        git_dir = await locate(folder) if folder else None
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
    return [s for s in found if s.phase not in lifecycle.OVER] or found[-1:]


@asynccontextmanager
async def open_roots(world: RealWorld) -> AsyncIterator[Roots]:
    async with anyio.create_task_group() as tasks:
        roots = Roots(world, tasks)
        await roots.rescan()
        yield roots
        for supervisor in list(roots.all.values()):
            tasks.start_soon(supervisor.stop)
