"""The traversal loop: starts each effect that is due, and commits what comes of it."""

from functools import partial
from typing import NamedTuple

import anyio
import structlog
from anyio.abc import TaskGroup

from agentflowd.core import traversal
from agentflowd.core.ci.gates import PushGate
from agentflowd.core.common import Refusal
from agentflowd.core.model.effects import Effect
from agentflowd.core.proof import foresight
from agentflowd.core.traversal import Rule
from agentflowd.ports import Unavailable, is_disk_full
from agentflowd.supervisor.checker import RANK
from agentflowd.supervisor.concurrently import Signal
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects import PERFORMERS
from agentflowd.supervisor.writer import Writer

log = structlog.get_logger()

_TRIES_BESIDE_GC = 20
_FILE_TIMES_LAG = 0.02


def backoff(failures: int) -> float:
    return float(min(0.25 * 2 ** min(failures, 10), 60))


class Fault(NamedTuple):
    text: str
    is_disk_full: bool


class Loop:
    def __init__(self, context: Context, writer: Writer, changed: Signal) -> None:
        self._context, self._writer, self._changed = context, writer, changed
        self._epoch = writer.root.epoch
        self._under_way: dict[Effect, anyio.CancelScope] = {}
        self.faults: dict[Effect, Fault] = {}

    async def run(self) -> None:
        """Ends only by raising what broke the writer."""
        async with anyio.create_task_group() as tasks:
            while not self._writer.failure:
                change = self._changed.next()
                await self._turn(tasks)
                await change.wait()
            raise self._writer.failure

    async def _turn(self, tasks: TaskGroup) -> None:
        due, live = self._writer.due, set(self._writer.root.index.live)
        for effect, scope in self._under_way.items():
            if effect not in due:
                scope.cancel()
        try:
            await self._writer.flushed()
        except Unavailable:
            return
        # An effect that is still unwinding may yet touch its launch's worktree.
        self._context.retain(live | {getattr(effect, "launch", "") for effect in self._under_way})
        for effect in due:
            if effect not in self._under_way:
                self._under_way[effect] = scope = anyio.CancelScope()
                tasks.start_soon(self._carry_out, effect, scope)

    async def _carry_out(self, effect: Effect, scope: anyio.CancelScope) -> None:
        failures = 0
        RANK.set(foresight.rank(self._writer.root, effect))
        with scope:
            while self._is_due(effect) and not await self._attempt(effect):
                clock = self._context.clock
                await clock.sleep_until(clock.now() + backoff(failures))
                failures += 1
        del self._under_way[effect]
        self.faults.pop(effect, None)
        self._changed.fire()

    async def _attempt(self, effect: Effect) -> bool:
        try:
            outcome = await self._perform(effect)
            if seen := self._context.checker.hosts_seen():
                await self._writer.commit(seen, self._epoch)
            idle = self._is_due(effect) and not await self._writer.commit(outcome, self._epoch)
            if idle and not effect.recurs:
                raise Unavailable("its outcome changed nothing")
        except Exception as error:
            if not self._is_due(effect):
                return True
            expected = isinstance(error, Unavailable | OSError)
            fault = Fault(f"{effect}: {error if expected else repr(error)}", is_disk_full(error))
            if self.faults.get(effect) != fault:
                log.warning(
                    "retrying", root=self._writer.root.id, fault=fault.text, exc_info=not expected
                )
            self.faults[effect] = fault
            self._changed.fire()
            return False
        return True

    async def _perform(self, effect: Effect) -> Rule:
        for _ in range(_TRIES_BESIDE_GC):
            began = self._context.clock.now()
            try:
                return await PERFORMERS[type(effect)](self._context, effect)
            except Refusal as refusal:
                message = refusal.message
                if not await self._may_blame_gc(effect, refusal, began):
                    return partial(traversal.refused, effect=effect, message=message)
            if not self._is_due(effect):
                break
        raise Unavailable(f"`git gc` is at work in the repository. {message}")

    async def _may_blame_gc(self, effect: Effect, refusal: Refusal, since: float) -> bool:
        """What a gc pruned is made again by doing the same again. A push makes nothing."""
        is_gits = refusal.reason == "git-failed" and not isinstance(effect, PushGate)
        return is_gits and await self._context.git.last_gc() > since - _FILE_TIMES_LAG

    def _is_due(self, effect: Effect) -> bool:
        return not self._writer.failure and effect in self._writer.due
