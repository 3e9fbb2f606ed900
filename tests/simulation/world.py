"""One seed's whole world, in which the real supervisor is started, killed and started again."""

import asyncio
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import anyio
import structlog

from agentflowd.core import traversal
from agentflowd.core.common import Refusal
from agentflowd.core.owner import approval as approving
from agentflowd.core.proof import audit
from agentflowd.graphs.plan_file import PlanFileGraph
from agentflowd.ports import Unavailable
from agentflowd.store import journal, ledger
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor.check_slots import CheckSlots
from agentflowd.supervisor.concurrently import first_of
from agentflowd.supervisor.effects import gates, graph
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.writer import Writer
from tests.simulation import plans
from tests.simulation.clock import Clock, VirtualLoop
from tests.simulation.disk import DiskFull, Drive, MemoryDisk
from tests.simulation.fate import Fate, Injected, Life
from tests.simulation.git import Git, Repository
from tests.simulation.github import GitHub, Hub
from tests.simulation.graph import ROOT, Graph, Tracker
from tests.simulation.judge import Judge
from tests.simulation.runner import Machine, Runner

FOLDER = Path("/state/goal")


class LockLost(OSError):
    pass


class Simulation:
    def __init__(self, seed, segment_bytes=8000):
        self._segment_bytes = segment_bytes
        self.fate, self.clock = Fate(seed), Clock()
        self.judge, self.drive = Judge(self), Drive(self.fate)
        self.repository = Repository(self.judge.ref_moves)
        self.base = self.repository.commit(plans.BASE_FILES, ())
        self.repository.refs["refs/heads/main"] = self.base
        self.machine = Machine(self.fate, self.clock, self.repository, self.judge)
        self.github = GitHub(self.fate, self.clock, self.repository)
        self.tracker = None  # None: the plan came from a file.
        self.supervisor = self.life = self._tasks = None
        self.branch_meddled = self.proof_lost = False
        self.notices = []

    @property
    def root(self):
        return self.judge.root

    def run(self, story):
        """Raises the first violation, or the first error of the daemon's that nothing explains."""
        with ExitStack() as stack:
            # Small, so that a short story has several segments and snapshots.
            stack.enter_context(patch.object(journal, "SEGMENT_BYTES", self._segment_bytes))
            stack.enter_context(patch.object(ledger, "FEWEST_EVENTS_PER_SNAPSHOT", 40))
            # Long, so that a night of waiting takes few steps.
            stack.enter_context(patch.object(graph, "HEARTBEAT", 1800))
            stack.enter_context(patch.object(gates, "_LONGEST_PAUSE", 1800))
            stack.enter_context(patch.object(traversal, "decide", self._watched(traversal.decide)))
            stack.enter_context(patch.object(Writer, "commit", self._judged(Writer.commit)))
            stack.enter_context(patch("secrets.token_hex", lambda n: self.fate.randbytes(n).hex()))
            stack.callback(structlog.configure, **structlog.get_config())
            structlog.configure(processors=[self._read_log], cache_logger_on_first_use=False)
            anyio.run(self._tell, story, backend_options={"loop_factory": VirtualLoop})
        if self.fate.violation:
            raise self.fate.violation
        return self

    def _judged(self, commit):
        async def judged(writer, *arguments, **options):
            last = writer.seq
            events = await commit(writer, *arguments, **options)
            on_disk = len(self.judge.records) >= last + len(events)
            self.fate.require(on_disk, "a commit is answered before it is on disk")
            return events

        return judged

    async def approve(self, approval, *, tracked=False):
        self.tracker = Tracker(self.fate, self.judge) if tracked else None
        approval = approval.model_copy(update={"source": ROOT}) if tracked else approval
        self._story.start_soon(self._keep_daemon, approval)
        while not self.root:
            await anyio.sleep(1)

    async def call(self, command):
        """A command of the owner's, which dies with the daemon. Gives its refusal, if any."""
        while self.life.dead:
            await anyio.sleep(1)
        done, outcome = anyio.Event(), [Unavailable("the daemon died")]

        async def serve(supervisor):
            try:
                await command(supervisor)
                outcome[0] = None
            except (Refusal, Unavailable) as error:
                outcome[0] = error
            except Exception as error:
                self.fate.fail(error)
            finally:
                done.set()

        self._tasks.start_soon(serve, self.supervisor)
        await done.wait()
        return outcome[0]

    def reboot(self):
        self.life.die()
        self.machine.reboot()
        self.drive.lose_power()

    async def restart_cleanly(self):
        async def stop(supervisor):
            await supervisor.stop()
            self.life.die()

        await self.call(stop)

    async def replay_without_snapshot(self):
        copy = Drive(calm := Fate(0))
        copy.folders = {f: dict(c) for f, c in self.drive.folders.items() if f.name != "snapshots"}
        disk = MemoryDisk(copy, Life(calm, None))
        return await ledger.DiskLedger(FOLDER, disk).load()

    async def _tell(self, story):
        asyncio.get_running_loop().set_exception_handler(
            lambda loop, context: self.fate.fail(
                context.get("exception") or AssertionError(context)
            )
        )
        async with anyio.create_task_group() as self._story:
            self.fate.on_violation = self._story.cancel_scope.cancel
            try:
                await story(self)
            except Exception as error:
                self.fate.fail(error)
            self._story.cancel_scope.cancel()

    async def _keep_daemon(self, approval):
        identity = Identity(id=approval.plan.id, git_dir=approval.git_dir)
        while True:
            async with anyio.create_task_group() as self._tasks:
                self.life = Life(self.fate, self._tasks.cancel_scope.cancel)
                founding = None if self.root else approving.first(approval)
                self.supervisor = Supervisor(World(self, self.life), identity, founding)
                await self.supervisor.run()
                await anyio.sleep_forever()
            if self.fate.befalls("power-cut"):
                self.reboot()
            await anyio.sleep(self.fate.around(5))

    def _watched(self, decide):
        def watched(root, rule, now, into):
            try:
                decide(root, rule, now, into)
            except Exception as error:
                if into or not isinstance(error, Refusal):
                    error.add_note(f"A rule raised this, after {[e.kind for e in into]}.")
                    self.fate.fail(error)
                raise

        return watched

    def _read_log(self, logger, level, entry):
        if error := sys.exception():
            error = first_of(error)
            proofless = isinstance(error, Refusal) and self.proof_lost
            injected = isinstance(error, Injected | DiskFull | LockLost)
            if not (injected or proofless or "taken over" in str(error)):
                self.fate.fail(error)
        raise structlog.DropEvent


class World:
    """The twin of `supervisor.assembly.RealWorld`, as one daemon process has it."""

    controller = "simulated-home"

    def __init__(self, simulation, life):
        self._simulation, self._life, self.clock = simulation, life, simulation.clock
        self.github = Hub(simulation.github, life)
        self.check_slots = CheckSlots(Load(life.fate))

    def unique(self):
        return str(uuid.UUID(int=self._life.fate.getrandbits(128)))

    def ledger(self, identity):
        return JudgedLedger(self._simulation, self._life)

    def lock(self, identity):
        return Lock(self._life)

    def git(self, git_dir):
        return Git(self._simulation.repository, self._life)

    async def rescued(self, identity):
        return []

    def graph(self, root):
        if tracker := self._simulation.tracker:
            return Graph(tracker, self._life, root)
        return PlanFileGraph(lambda: audit.own_listing(root()))

    def runner(self, name, site):
        return Runner(self._simulation.machine, self._life, site)

    async def notify(self, notice):
        await self._life.call(self._simulation.notices.append, notice)

    def keep_awake(self, key, busy):
        pass


class Load:
    cores = 2

    def __init__(self, fate):
        self._fate = fate

    def idle_cores(self):
        return self._fate.choice((0, 0, 0, 1, 2))


class Lock:
    def __init__(self, life):
        self._life = life

    def acquire(self, *, take_over=False):
        self._life.step()

    def check(self):
        if self._life.fate.befalls("lost-lock"):
            raise LockLost("the lease was lost")

    def release(self):
        pass


class JudgedLedger(ledger.DiskLedger):
    def __init__(self, simulation, life):
        super().__init__(FOLDER, MemoryDisk(simulation.drive, life))
        self._judge, self._life = simulation.judge, life

    async def load(self):
        root, seq = await super().load()
        self._life.step()
        self._judge.loaded(root, seq)
        return root, seq

    async def append(self, commits, root):
        self._life.step()
        self._judge.writing(commits)
        await super().append(commits, root)
        self._judge.written()
