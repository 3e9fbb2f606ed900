"""A root's single writer. Only `commit` appends."""

from collections.abc import Callable

import anyio

from agentflowd.core import traversal
from agentflowd.core.flow import lease
from agentflowd.core.model import Event, Root
from agentflowd.core.model.effects import Effect
from agentflowd.core.traversal import Rule
from agentflowd.ports import Clock, Unavailable
from agentflowd.store.ledger import DiskLedger
from agentflowd.store.records import Record
from agentflowd.supervisor.stopwatch import Stopwatch
from agentflowd.supervisor.world import Lock


class Writer:
    """Events are applied at once and written in groups, so that one fsync serves many commits.

    Nothing is acknowledged or acted on before `flushed` returns. A failed write leaves memory ahead
    of the disk, so the writer is then broken for good, and the root is opened again from disk.
    """

    def __init__(
        self,
        root: Root,
        seq: int,
        ledger: DiskLedger,
        lock: Lock,
        clock: Clock,
        wake: Callable[[], None],
    ) -> None:
        self.root, self.seq, self.durable = root, seq, seq
        self.failure: Exception | None = None
        self._ledger, self._lock, self._clock, self._wake = ledger, lock, clock, wake
        self.stopwatch = Stopwatch(root, clock)
        self._unwritten: list[list[Record]] = []
        self._writing = anyio.Lock(fast_acquire=True)
        self._due: dict[Effect, None] | None = None

    @property
    def due(self) -> dict[Effect, None]:
        if self._due is None:
            self._due = dict.fromkeys(traversal.due(self.root))
        return self._due

    async def commit(self, rule: Rule, epoch: int, *, at: float | None = None) -> list[Event]:
        self._refuse_if_broken()
        lease.fence(self.root, epoch)
        events: list[Event] = []
        now, was_finished = at or self._clock.now(), bool(self.root.finished_at)
        self.stopwatch.advance(now)
        try:
            traversal.decide(self.root, rule, now, events)
        except Exception as error:
            if events:
                self.abandon(error)
            raise
        if events:
            written = events
            if spent := self.stopwatch.record(now, was_finished=was_finished):
                spent.apply(self.root, now)
                written = [spent, *events]
            numbered = enumerate(written, self.seq + 1)
            self._unwritten.append([Record(n, now, self.root.epoch, e) for n, e in numbered])
            self.seq, self._due = self.seq + len(written), None
            self._wake()
        await self.flushed()
        return events

    async def flushed(self) -> None:
        """Return when all that has been committed so far is on disk."""
        wanted = self.seq
        if self.durable < wanted:
            with anyio.CancelScope(shield=True):
                async with self._writing:
                    if self.durable < wanted and not self.failure:
                        await self._write()
        if self.durable < wanted:
            self._refuse_if_broken()

    async def close(self) -> None:
        """Wait for the write under way, take no more, and leave a snapshot if all is well."""
        async with self._writing:
            healthy = not self.failure and self.durable == self.seq
            self.abandon(Unavailable("the root is closing"))
            if healthy:
                await self._ledger.checkpoint(self.root)

    def abandon(self, error: Exception) -> None:
        self.failure = self.failure or error
        self._wake()

    async def _write(self) -> None:
        commits, self._unwritten = self._unwritten, []
        try:
            self._lock.check()
            await self._ledger.append(commits, self.root)
        except Exception as error:
            self.abandon(error)
        else:
            self.durable = commits[-1][-1].seq

    def _refuse_if_broken(self) -> None:
        if self.failure:
            raise Unavailable(f"{self.root.id} cannot record anything now: {self.failure}")
