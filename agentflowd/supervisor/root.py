"""Keeps one root open: takes its lease, runs its loop, and opens it again after a fault."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import anyio
import structlog

from agentflowd.core.common import Refusal, digest
from agentflowd.core.flow import lease, moved_repository
from agentflowd.core.flow.lease import Resume
from agentflowd.core.model import Event, Events, Phase, Root
from agentflowd.core.model.effects import Effect
from agentflowd.core.model.events.root import Approved, Relocated
from agentflowd.core.model.facts import Activity, Node
from agentflowd.core.traversal import Rule
from agentflowd.graphs.beads.bead import moved_source
from agentflowd.ports import Unavailable, is_disk_full
from agentflowd.store.locks import LeaseLost
from agentflowd.store.records import Record
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor.concurrently import Signal, first_of
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.loop import Fault, Loop, backoff
from agentflowd.supervisor.world import World
from agentflowd.supervisor.writer import Writer

log = structlog.get_logger()


class Supervisor:
    def __init__(self, world: World, identity: Identity, founding: Approved | None = None) -> None:
        self.world, self.identity, self.changed = world, identity, Signal()
        self.known: Root | None = None  # The last state read, also while the root cannot run.
        self.problem: Exception | None = None
        self.opening = True
        # What the owner's last audit listed, after how many entries for the graph.
        self.listed: tuple[int, list[Node] | None] = 0, None
        self.finishing = anyio.Lock(fast_acquire=True)  # `sync`, `land` and `clean` take turns.
        self._founding = founding
        self._ledger, self._lock = world.ledger(identity), world.lock(identity)
        self._serving: tuple[Writer, Context, Loop] | None = None
        self._take_over, self._openings = False, 0
        self._nudge = anyio.Event()
        self._scope, self._stopped = anyio.CancelScope(), anyio.Event()

    @property
    def writer(self) -> Writer:
        return self._served()[0]

    @property
    def context(self) -> Context:
        return self._served()[1]

    @property
    def root(self) -> Root:
        return self.known or self.writer.root

    @property
    def faults(self) -> dict[Effect, Fault]:
        return self._serving[2].faults if self._serving else {}

    @property
    def time_spent(self) -> dict[Activity, float]:
        return self._serving[0].stopwatch.read() if self._serving else self.root.time_spent

    @property
    def phase(self) -> Phase:
        if isinstance(self.problem, Refusal) or not self.known:
            return Phase.USER_ACTION_REQUIRED
        disk_full = is_disk_full(self.problem)
        return Phase.PAUSED if disk_full and self.known.phase is Phase.RUNNING else self.known.phase

    @property
    def at_rest(self) -> bool:
        """Nothing more will happen until the owner acts."""
        if not self._serving:
            refused = isinstance(self.problem, Refusal) and not self.opening
            return refused or self._stopped.is_set()
        working = any(e.is_work and e not in self.faults for e in self.writer.due)
        return self.phase is not Phase.RUNNING and not (working or self.writer.failure)

    def stopped_by(self, *reasons: str) -> bool:
        return isinstance(self.problem, Refusal) and self.problem.reason in reasons

    async def run(self) -> None:
        failures = 0
        with self._scope:
            while True:
                began = self.world.clock.now()
                try:
                    await self._serve()
                except Exception as errors:
                    self.problem, self.opening = first_of(errors), False
                    expected = isinstance(self.problem, Refusal | Unavailable | OSError)
                    cause = str(self.problem)
                    log.error("stopped", root=self.identity.id, cause=cause, exc_info=not expected)
                self.changed.fire()
                failures = failures + 1 if self.world.clock.now() - began < 60 else 0
                with anyio.move_on_after(None if self.at_rest else backoff(failures)):
                    await self._nudge.wait()
                self._nudge = anyio.Event()
        self._lock.release()
        # Whoever still waits for this root must not wait for ever.
        self.problem = self.problem or Refusal("closed", f"{self.identity.id} has been closed.")
        self.opening = False
        self._stopped.set()
        self.changed.fire()

    async def stop(self) -> None:
        """Workers go on; the next daemon adopts them."""
        self._scope.cancel()
        await self._stopped.wait()

    async def reopen(self, *, take_over: bool = False) -> None:
        await self.until(lambda: not self.opening)  # One under way has read its orders already.
        self._take_over, openings = self._take_over or take_over, self._openings
        if self._serving:
            self.writer.abandon(Unavailable("the root is being taken over, or opened again"))
        self._nudge.set()
        await self.until(lambda: self._openings > openings and not self.opening)
        self._served()

    async def look_for_repository(self) -> None:
        """There is a repository at the root's path, but it may be another than before."""
        try:
            if self._serving:
                self._lock.check()
            if not (self.stopped_by("no-repository") or isinstance(self.problem, LeaseLost)):
                return
        except LeaseLost:
            pass
        with suppress(Refusal, Unavailable):
            await self.reopen()

    async def has_its_work(self) -> bool:
        """The owner may have deleted the staging branch, and pruned its commits."""
        if not (self._serving and await self.context.git.missing([self.root.tip])):
            return not self.stopped_by("work-gone")
        if self.phase is not Phase.LANDED:
            with suppress(Refusal):
                await self.reopen()
        return False

    async def command(self, rule: Rule) -> list[Event]:
        """Commit a rule for the owner, once the branch is not in the very act of moving."""
        # The rule may hold parts of this writer's state, so no later writer may be given it.
        writer = self.writer
        if writer.root.landing:
            with anyio.move_on_after(2):
                await self.until(lambda: not writer.root.landing or writer.failure)
        return await writer.commit(rule, writer.root.epoch)

    async def flushed(self) -> None:
        if self._serving:
            with suppress(Unavailable):
                await self.writer.flushed()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.changed.next().wait()

    async def records(self, after: int, more: Callable[[], object]) -> AsyncIterator[list[Record]]:
        """What is on disk after that sequence number, and what follows for as long as `more`."""
        writer = self.writer
        while True:
            change, goes_on = self.changed.next(), more() and not self._stopped.is_set()
            await self.flushed()
            # The stream outlasts a takeover or a full disk, in which the root has no writer.
            writer = self._serving[0] if self._serving else writer
            while after < writer.durable:
                found = await self._ledger.read(after, writer.durable)
                after = found[-1].seq
                yield found
            if not goes_on:
                return
            await change.wait()

    def _served(self) -> tuple[Writer, Context, Loop]:
        if self._serving:
            return self._serving
        if isinstance(self.problem, Refusal):
            raise Refusal(self.problem.reason, self.problem.message)
        raise Unavailable(f"{self.identity.id} cannot run now: {self.problem or 'it is opening'}")

    async def _serve(self) -> None:
        take_over, self._take_over, self.opening = self._take_over, False, True
        self._openings += 1
        writer = await self._open(take_over)
        context = Context(self.world, writer.root, self.identity.key, writer.stopwatch)
        self._serving = writer, context, Loop(context, writer, self.changed)
        self.problem, self.opening = None, False
        self._wake()
        try:
            await self._serving[2].run()
        finally:
            self._serving = None
            self.world.keep_awake(self.identity.key, False)
            with anyio.CancelScope(shield=True):
                await writer.close()
                await context.aclose()

    async def _open(self, take_over: bool) -> Writer:
        self._lock.acquire(take_over=take_over)
        root, seq = await self._ledger.load()
        founding = None if root else self._founding
        root = root or (founding.found(self.world.clock.now()) if founding else None)
        if not root:
            raise Refusal(
                "no-journal", f"{self.identity.id} has no journal: approve its plan again."
            )
        self.known = root if not founding else None
        held = None
        try:
            held = None if founding else await self._proven_resume(root)
        except Refusal:
            if not take_over:
                raise
        lost = [] if founding else await self._lost_work(root)
        continuity = self.world.unique()[:8] if founding or take_over else None
        resume = lease.successor(root, self.world.controller, self.world.unique(), continuity)
        # Both proofs are kept, so that a crash before the commit locks nobody out.
        await self._ledger.keep_resumes([resume, held] if held else [resume])

        def begin(root: Root) -> Events:
            if founding:
                yield founding
            yield from lease.take(root, resume)
            yield from moved_repository.settle(root, self._relocation(root), lost)

        writer = Writer(root, seq, self._ledger, self._lock, self.world.clock, self._wake)
        try:
            # A replay founds the root at the time of its first record.
            await writer.commit(begin, root.epoch, at=root.approved_at if founding else None)
        except Unavailable as error:
            raise writer.failure or error from None
        self.known = root
        return writer

    def _relocation(self, root: Root) -> Relocated | None:
        old, new = root.approval, self.identity
        if not new.checkout or (new.git_dir == old.git_dir and os.path.isdir(old.checkout)):
            return None
        source = old.source and moved_source(old.source, old.checkout, new.checkout)
        return Relocated(git_dir=new.git_dir, checkout=new.checkout, source=source)

    async def _lost_work(self, root: Root) -> list[str]:
        """A new clone has no staging branch, and may lack any of the commits."""
        git = self.world.git(self.identity.git_dir)
        lost = await git.missing(moved_repository.needed(root))
        if root.tip in lost and root.phase is not Phase.LANDED:
            raise moved_repository.gone(root)
        if root.branch_open and root.phase is not Phase.LANDED and not await git.resolve(root.ref):
            with suppress(Refusal):
                await git.move(root.ref, root.tip, None)
        return lost

    async def _proven_resume(self, root: Root) -> Resume:
        kept = await self._ledger.resumes()
        held = next((r for r in kept if digest(r.proof) == root.proof_digest), kept[0])
        lease.check_resume(root, held, self.world.controller)
        return held

    def _wake(self) -> None:
        if self._serving:
            self.world.keep_awake(
                self.identity.key, self.phase is Phase.RUNNING or bool(self.root.index.live)
            )
        self.changed.fire()
