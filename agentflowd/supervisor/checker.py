"""Runs a root's checks, `max_checks` at a time, and never proves one tree twice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakValueDictionary

import anyio

from agentflowd.core.launch import hosts_reached
from agentflowd.core.model import CommandRun, Root
from agentflowd.core.model.facts import Outcomes
from agentflowd.core.proof.check_runs import Order, Trial
from agentflowd.core.traversal import Rule
from agentflowd.ports import Check, Git, Runner
from agentflowd.supervisor.concurrently import each

_MOST_TRIALS, _MOST_TESTS = 512, 200_000

Key = tuple[str, Order]  # With the tree.


class _Known(NamedTuple):
    trial: Trial
    interventions: int  # After another of the owner's, the same run may go another way.

    @property
    def tests(self) -> int:
        return sum(len(run.tests.passed) for run in self.trial.runs if run.tests)


class Checker:
    def __init__(self, root: Root, git: Git, runner: Callable[[str], Runner]) -> None:
        self._root, self._git, self._runner = root, git, runner
        self._slots = anyio.CapacityLimiter(1)
        self._known: dict[Key, _Known] = {}
        self._tests = 0
        self._reached: set[str] = set()
        self._denied: set[str] = set()
        self._turns: WeakValueDictionary[Key, anyio.Lock] = WeakValueDictionary()

    async def prove(
        self,
        commit: str,
        base: str,
        orders: Sequence[Order],
        *,
        afresh: bool = False,
        repeat: bool = True,
        recall_failure: bool = False,
    ) -> list[Trial]:
        """Without `repeat` one failure is enough."""
        tree = await self._git.tree(commit)

        async def trial_of(order: Order) -> Trial:
            async with self._turns.setdefault((tree, order), anyio.Lock(fast_acquire=True)):
                interventions, trial = self._root.interventions, Trial(order.command)
                known = None if afresh else self._known.get((tree, order))
                if known and known.interventions == interventions:
                    has_failed = known.trial.settled and not known.trial.passed
                    trial = trial if has_failed and not recall_failure else known.trial
                while not (trial.settled or (trial.runs and not repeat)):
                    trial = trial.then(await self.run(commit, base, order))
                self._remember((tree, order), _Known(trial, interventions))
                return trial

        distinct = list(dict.fromkeys(orders))
        trials = dict(zip(distinct, await each(trial_of, distinct), strict=True))
        return [replace(trials[order], needs_tests=order.needs_tests) for order in orders]

    async def tests_on(self, commit: str, order: Order, *, afresh: bool = False) -> Outcomes:
        """What the command's tests do there."""
        known = None if afresh else self._known.get((await self._git.tree(commit), order))
        if known and known.trial.runs[-1].ending == "exited":
            trial = known.trial
        else:
            [trial] = await self.prove(
                commit, commit, [order], afresh=afresh, repeat=False, recall_failure=True
            )
        return trial.tests or Outcomes()

    async def run(self, commit: str, base: str, order: Order) -> CommandRun:
        check = Check(commit=commit, base=base, command=order.command, hosted=order.hosted)
        async with self._slot():
            run = await self._runner(order.runner).check(check)
        self._reached.update(run.reached)
        self._denied.update(run.denied)
        return run

    def hosts_seen(self) -> Rule | None:
        """What checks have reached and been denied since it was last asked."""
        reached, denied, self._reached, self._denied = self._reached, self._denied, set(), set()
        return (
            (lambda root: hosts_reached.seen(root, reached, denied)) if reached or denied else None
        )

    async def regenerate(self, check: Check, paths: Sequence[str]) -> str | CommandRun:
        async with self._slot():
            return await self._runner(self._root.policy.runner).regenerate(check, paths)

    def _remember(self, key: Key, known: _Known) -> None:
        self._forget(key)
        self._known[key] = known
        self._tests += known.tests
        # A few always stay, or a huge suite would run on each base again.
        while len(self._known) > (8 if self._tests > _MOST_TESTS else _MOST_TRIALS):
            self._forget(next(iter(self._known)))

    def _forget(self, key: Key) -> None:
        if known := self._known.pop(key, None):
            self._tests -= known.tests

    def _slot(self) -> anyio.CapacityLimiter:
        self._slots.total_tokens = self._root.policy.max_checks
        return self._slots
