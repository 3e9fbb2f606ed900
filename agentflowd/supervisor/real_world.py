"""The real world: this machine's clock, disk, git and processes."""

import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import cast

import anyio

from agentflowd.core.common import digest
from agentflowd.core.model import Root
from agentflowd.core.proof import audit
from agentflowd.graphs.beads.graph import BeadsGraph
from agentflowd.graphs.plan_file import PlanFileGraph
from agentflowd.host.keep_awake import KeepAwake
from agentflowd.host.load import MachineLoad
from agentflowd.host.notify import notify
from agentflowd.places import Home, rescue_refs
from agentflowd.ports import PANES, Clock, Graph, Runner, Site
from agentflowd.runners.local import LocalRunner
from agentflowd.runners.machine import Machine
from agentflowd.runners.panes.runner import PaneRunner
from agentflowd.runners.ray.cluster import Cluster
from agentflowd.runners.ray.runner import RayRunner
from agentflowd.store.ledger import DiskLedger
from agentflowd.store.locks import RootLock
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor.check_slots import CheckSlots
from agentflowd.supervisor.github_clients import GitHubClients
from agentflowd.workspace.git import Repository

# The event loop's timers stand still while the machine sleeps; the wall clock does not.
_LONGEST_NAP = 60


class WallClock:
    def now(self) -> float:
        return round(time.time(), 4)

    async def sleep_until(self, moment: float) -> None:
        while (left := moment - self.now()) > 0:
            await anyio.sleep(min(left, _LONGEST_NAP))


class RealWorld:
    def __init__(self, home: Home, machine: Machine, awake: KeepAwake) -> None:
        self.home, self.machine = home, machine
        self.notify, self.keep_awake = notify, awake.need
        self.clock: Clock = WallClock()
        self.check_slots = CheckSlots(MachineLoad())
        self._cluster = Cluster(machine)
        self.github = GitHubClients(self.clock.now)
        self.controller = digest(bytes(home.path))[-16:]

    def unique(self) -> str:
        return str(uuid.uuid4())

    def ledger(self, identity: Identity) -> DiskLedger:
        return DiskLedger(self.home.root_state(identity.key))

    def lock(self, identity: Identity) -> RootLock:
        return RootLock(self.home, identity)

    def git(self, git_dir: str) -> Repository:
        return Repository(git_dir)

    async def rescued(self, identity: Identity) -> list[str]:
        if not self.home.rescue_mark(identity.key).exists():
            return []
        return list(await self.git(identity.git_dir).refs(rescue_refs(identity.id)))

    def graph(self, root: Callable[[], Root]) -> Graph:
        if root().approval.source:
            return BeadsGraph.of(root(), self.clock)
        return PlanFileGraph(lambda: audit.own_listing(root()))

    def runner(self, name: str, site: Site) -> Runner:
        if name == "ray":
            return RayRunner(self._cluster, site)
        local = LocalRunner(self.home, site, self.machine)
        return self.with_panes(local, name) if name in PANES else local

    def with_panes(self, local: Runner, kind: str) -> Runner:
        return cast(Runner, PaneRunner(local, self.machine, kind))


@asynccontextmanager
async def real_world(home: Home) -> AsyncIterator[RealWorld]:
    awake = KeepAwake()
    async with Machine(home) as machine, anyio.create_task_group() as tasks:
        tasks.start_soon(awake.run)
        world = RealWorld(home, machine, awake)
        async with aclosing(world.github):
            yield world
        tasks.cancel_scope.cancel()
