"""Runs a root's checks. One command on one tree has one result, and one run at a time."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import anyio

from agentflowd.core.launch import hosts_reached
from agentflowd.core.model import CommandRun, Root
from agentflowd.core.model.facts import Outcomes
from agentflowd.core.proof import checks, foresight
from agentflowd.core.proof.check_runs import Known, Order, Trial
from agentflowd.core.traversal import Rule
from agentflowd.ports import Check, Git, Runner
from agentflowd.supervisor.check_slots import Claim, Line
from agentflowd.supervisor.concurrently import each
from agentflowd.supervisor.stopwatch import Stopwatch
from agentflowd.supervisor.world import World

_MOST_TRIALS, _MOST_TESTS = 512, 200_000
_SECONDS_WORTH_WAITING_FOR = 1

RANK = ContextVar("rank", default=foresight.FIRST)  # Of the effect that asks.


class Key(NamedTuple):
    tree: str
    order: Order


@dataclass
class _Turn:
    """Shared by all who want one result. The most urgent of them speaks for it."""

    rank: int
    is_needed: bool = False
    seals: bool = False
    claim: Claim | None = None
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))


class Checker:
    def __init__(
        self,
        world: World,
        root: Root,
        git: Git,
        runner: Callable[[str], Runner],
        stopwatch: Stopwatch,
    ) -> None:
        self._root, self._git, self._runner = root, git, runner
        self._clock, self._stopwatch = world.clock, stopwatch
        self._line = Line(world.check_slots, lambda: root.policy.max_checks)
        self._known: dict[Key, Known] = {}
        self._tests = 0
        self._reached: set[str] = set()
        self._denied: set[str] = set()
        self._turns: WeakValueDictionary[Key, _Turn] = WeakValueDictionary()
        self._sealing: set[str] = set()  # The trees on which `verify` is filling the build caches.
        self._verify_is_slow = False

    async def prove(
        self,
        commit: str,
        base: str,
        orders: Sequence[Order],
        *,
        afresh: bool = False,
        repeat: bool = True,
        recall_failure: bool = False,
        may_land: bool = False,
        is_needed: bool = True,
    ) -> list[Trial]:
        """Without `repeat` one failure is enough. `may_land`: the tree may be a staging tip."""
        tree = await self._git.tree(commit)

        async def trial_of(order: Order) -> Trial:
            key = Key(tree, order)
            turn, earlier = self._join(key, is_needed=is_needed), self._known.get(key)
            turn.seals |= checks.may_seal(self._root, order, commit, may_land=may_land)
            async with turn.lock:
                if known := self._known.get(key):
                    self._remember(key, known)  # What is asked for is the last to be forgotten.
                was_joined = bool(known and not (earlier and earlier.trial is known.trial))
                trial = Trial(order.command)
                if known and not afresh:
                    trial = known.recalled(self._root, order, failure=recall_failure or was_joined)
                begun = self._root.mendings, self._root.interventions
                while not (trial.settled or (trial.runs and not repeat)):
                    run = await self._run_in_turn(key, turn, commit, base, first=not trial.runs)
                    trial = trial.then(run)
                    self._remember(key, Known(trial, *begun))
                return trial

        # `verify` comes first, since the others can use what it builds.
        distinct = sorted(
            dict.fromkeys(orders), key=lambda o: o.command != self._root.policy.verify
        )
        trials = dict(zip(distinct, await each(trial_of, distinct), strict=True))
        return [replace(trials[order], needs_tests=order.needs_tests) for order in orders]

    async def tests_on(
        self, commit: str, base: str, order: Order, *, afresh: bool = False
    ) -> Outcomes:
        """What the command's tests do there."""
        [trial] = await self.prove(
            commit, base, [order], afresh=afresh, repeat=False, recall_failure=True
        )
        return trial.tests or Outcomes()

    def tests_so_far(self, order: Order) -> list[Outcomes]:
        """On each tree of which a result is kept."""
        trials = (known.trial for key, known in self._known.items() if key.order == order)
        return [trial.tests for trial in trials if trial.tests]

    async def run(self, commit: str, base: str, order: Order) -> CommandRun:
        """One run, of which nothing is kept."""
        check = Check(commit=commit, base=base, command=order.command, hosted=order.hosted)
        async with self._line.slot(Claim(RANK.get(), lambda: False)):
            return await self._run(order, check)

    def hosts_seen(self) -> Rule | None:
        """What checks have reached and been denied since it was last asked."""
        reached, denied, self._reached, self._denied = self._reached, self._denied, set(), set()
        return (
            (lambda root: hosts_reached.seen(root, reached, denied)) if reached or denied else None
        )

    async def regenerate(self, check: Check, paths: Sequence[str]) -> str | CommandRun:
        async with self._line.slot(Claim(RANK.get(), lambda: False)):
            runner = self._runner(self._root.policy.runner)
            return await self._stopwatch.timed("checks", partial(runner.regenerate, check, paths))

    def _join(self, key: Key, *, is_needed: bool) -> _Turn:
        turn = self._turns.setdefault(key, _Turn(RANK.get()))
        turn.rank, turn.is_needed = min(turn.rank, RANK.get()), turn.is_needed or is_needed
        if turn.claim:
            self._line.hurry(turn.claim, turn.rank)
        return turn

    def _place(self, order: Order, turn: _Turn) -> int:
        """The queue's `verify` lets waiting rows by: their tasks can then share its next run."""
        verify = self._root.policy.verify
        if order.command != verify or turn.rank != foresight.FIRST:
            return turn.rank
        rows = (other for key, other in self._turns.items() if key.order.command != verify)
        return max((x.rank for x in rows if x.claim and x.is_needed), default=turn.rank)

    async def _run_in_turn(
        self, key: Key, turn: _Turn, commit: str, base: str, *, first: bool
    ) -> CommandRun:
        (tree, order), seals = key, turn.seals and first
        check = Check(
            commit=commit, base=base, command=order.command, hosted=order.hosted, seals=seals
        )

        def can_wait() -> bool:
            gains = not seals and self._verify_is_slow and tree in self._sealing
            return gains or not turn.is_needed

        turn.claim = Claim(self._place(order, turn), can_wait)
        if seals:
            self._sealing.add(tree)
        try:
            async with self._line.slot(turn.claim):
                began = self._clock.now()
                run = await self._run(order, check)
                if seals:  # Before the slot is free, so that those who waited go on.
                    self._sealing.discard(tree)
                    self._verify_is_slow = self._clock.now() - began > _SECONDS_WORTH_WAITING_FOR
                return run
        finally:
            turn.claim = None
            if seals:
                self._sealing.discard(tree)

    async def _run(self, order: Order, check: Check) -> CommandRun:
        runner = self._runner(order.runner)
        run = await self._stopwatch.timed("checks", partial(runner.check, check))
        self._reached.update(run.reached)
        self._denied.update(run.denied)
        return run

    def _remember(self, key: Key, known: Known) -> None:
        self._forget(key)
        self._known[key] = known
        self._tests += known.tests
        # A few always stay, or a huge suite would run on each base again.
        while len(self._known) > (32 if self._tests > _MOST_TESTS else _MOST_TRIALS):
            self._forget(next(iter(self._known)))

    def _forget(self, key: Key) -> None:
        if known := self._known.pop(key, None):
            self._tests -= known.tests
