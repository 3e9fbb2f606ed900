"""What an effect works with: one root's state and adapters."""

from collections.abc import Collection

import anyio

from agentflowd.core.model import Launch, Root
from agentflowd.core.model.records import Approval
from agentflowd.places import root_key
from agentflowd.ports import PANES, Graph, Runner, Site
from agentflowd.supervisor.checker import Checker
from agentflowd.supervisor.stopwatch import Stopwatch
from agentflowd.supervisor.world import World


class Context:
    def __init__(
        self, world: World, root: Root, key: str, stopwatch: Stopwatch | None = None
    ) -> None:
        self._key = key
        self.world, self.clock, self.root = world, world.clock, root
        self.git = world.git(root.approval.git_dir)
        self.next_heartbeat = 0.0
        self.stopwatch = stopwatch or Stopwatch(root, world.clock)
        self.checker = Checker(world, root, self.git, self.runner, self.stopwatch)
        self.rehearsing = anyio.Lock(fast_acquire=True)
        self._runners: dict[str, tuple[Runner, Approval]] = {}
        self._graph: tuple[Graph, Approval] | None = None

    @property
    def graph(self) -> Graph:
        if not self._graph or self._graph[1] is not self.root.approval:
            self._graph = self.world.graph(lambda: self.root), self.root.approval
        return self._graph[0]

    def runner(self, name: str | None = None) -> Runner:
        name, approval = name or self.root.policy.runner, self.root.approval
        if name in PANES:  # One root has one set of worktrees, whatever shows its launches.
            return self.world.with_panes(self.runner("local"), name)
        if name not in self._runners:
            runner = self.world.runner(name, site_of(approval, self._key))
            runner.retain(self.root.index.live.keys())
            self._runners[name] = runner, approval
        runner, sited = self._runners[name]
        if sited is not approval:
            runner.site = site_of(approval, self._key)
            self._runners[name] = runner, approval
        current = {
            "hosts": self.root.hosts,
            "withdrawals": self.root.index.reverts,
            "rechecked_at": self.root.rechecked_at,
        }
        if any(getattr(runner.site, name) != value for name, value in current.items()):
            runner.site = runner.site.model_copy(update=current)
        return runner

    def runner_of(self, launch: Launch) -> Runner:
        return self.runner(launch.runner or self.root.runner_of(launch.task))

    def retain(self, launches: Collection[str]) -> None:
        for runner, _ in self._runners.values():
            runner.retain(launches)

    async def aclose(self) -> None:
        for runner, _ in self._runners.values():
            await runner.aclose()


def site_of(approval: Approval, key: str | None = None) -> Site:
    return Site(
        key=key or root_key(approval.git_dir, approval.plan.id),
        root=approval.plan.id,
        git_dir=approval.git_dir,
        checkout=approval.checkout,
        base=approval.base,
        path=approval.path,
        policy=approval.effective_policy,
    )
