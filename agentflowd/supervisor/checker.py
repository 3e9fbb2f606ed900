"""Runs a root's checks, `max_checks` at a time, and never proves one tree twice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import anyio

from agentflowd.core.checks import Order, Trial
from agentflowd.core.facts import CommandRun
from agentflowd.ports import Check
from agentflowd.supervisor.together import each

if TYPE_CHECKING:
    from agentflowd.supervisor.context import Context

_REMEMBERED = 512


class Checker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._slots = anyio.CapacityLimiter(1)
        self._trials: dict[tuple[str, Order, int], Trial] = {}

    async def prove(
        self,
        commit: str,
        base: str,
        orders: Sequence[Order],
        *,
        tree: str | None = None,
        repeat: bool = True,
    ) -> list[Trial]:
        """Without a `tree` every check runs afresh. Without `repeat` one failure is enough."""

        async def trial_of(order: Order) -> Trial:
            key = (tree or "", order, self._context.root.interventions)
            trial = self._trials.pop(key, Trial(order.command))
            while not (trial.settled or (trial.runs and not repeat)):
                trial = trial.then(await self.run(commit, base, order))
            if tree and (trial.passed or not trial.settled):
                self._trials[key] = trial
                if len(self._trials) > _REMEMBERED:
                    del self._trials[next(iter(self._trials))]
            return trial

        distinct = list(dict.fromkeys(orders))
        trials = dict(zip(distinct, await each(trial_of, distinct), strict=True))
        return [trials[order] for order in orders]

    async def run(self, commit: str, base: str, order: Order) -> CommandRun:
        check = Check(commit=commit, base=base, command=order.command, hosted=order.hosted)
        async with self._slot():
            return await self._context.runner(order.runner).check(check)

    async def regenerate(self, check: Check, paths: Sequence[str]) -> str | CommandRun:
        async with self._slot():
            return await self._context.runner().regenerate(check, paths)

    def _slot(self) -> anyio.CapacityLimiter:
        self._slots.total_tokens = self._context.root.policy.max_checks
        return self._slots
