"""The local runner, with a pane for each launch."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

import anyio
import structlog

from agentflowd.core.model import CommandRun, Route
from agentflowd.core.model.facts import PreparedWorktree
from agentflowd.ports import Placement, Runner, Unavailable
from agentflowd.runners.machine import Machine
from agentflowd.runners.panes import Pane
from agentflowd.runners.panes.herdr import Herdr
from agentflowd.runners.panes.tmux import Tmux

_SECONDS_TO_OPEN = 10


class PaneRunner:
    """It has no state: worktrees, slots and workers are all the local runner's."""

    def __init__(self, local: Runner, machine: Machine, kind: str) -> None:
        self._local, self._machine = local, machine
        self._multiplexer: Tmux | Herdr = Tmux(machine.home) if kind == "tmux" else Herdr()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    async def blockers(self, routes: Mapping[str, Route], tools: Collection[str]) -> list[str]:
        fault = await self._multiplexer.fault(self._local.site)
        return await self._local.blockers(routes, tools) + ([fault] if fault else [])

    async def prepare(self, placement: Placement) -> PreparedWorktree | CommandRun:
        bench = await self._local.prepare(placement)
        if isinstance(bench, PreparedWorktree) and (
            pane := await self.pane(placement.task, placement.launch)
        ):
            return bench.model_copy(update={"pane": pane.name})
        return bench

    async def pane(self, task: str, launch: str) -> Pane | None:
        """Opens it unless it is open. It closes by itself, when the launch ends."""
        site = self._local.site
        argv = (
            *("/usr/bin/env", f"AGENTFLOW_HOME={self._machine.home.path}"),
            *(sys.executable, "-P", "-m", "agentflowctl", "logs", "--follow", f"--launch={launch}"),
            *(f"--root={site.checkout}", f"--workflow-root={site.key.rpartition('-')[0]}", task),
        )
        try:
            with anyio.fail_after(_SECONDS_TO_OPEN):
                async with self._machine.opening_pane:
                    return await self._multiplexer.open(site, f"{task}-{launch}", argv)
        except (Unavailable, OSError) as error:  # No work waits for something to look at.
            structlog.get_logger().warning("no-pane", launch=launch, error=repr(error))
            return None
