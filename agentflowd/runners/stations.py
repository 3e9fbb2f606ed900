"""A pooled worktree with its caches, and how something is run in it, confined."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio

from agentflowd import counting
from agentflowd.core.base import Refusal
from agentflowd.core.facts import MAX_OUTPUT_CHARS, CommandRun, Outcomes
from agentflowd.ports import Check, Site
from agentflowd.runners import environment, processes, programs
from agentflowd.runners.caches import Caches
from agentflowd.runners.machine import Machine
from agentflowd.runners.sandbox import denials
from agentflowd.runners.sandbox.access import Access, StrPath, for_site
from agentflowd.runners.sandbox.backends import Backend
from agentflowd.runners.wrapper.order import Order
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded
from agentflowd.workspace.git import Repository
from agentflowd.workspace.pool import Pool, Recipe, Worktree


@dataclass(frozen=True)
class Program:
    """Something to run, and what it gets beyond its station."""

    argv: Sequence[str]
    base: str
    passed: Sequence[str]  # The names of the variables that are passed on.
    env: Mapping[str, str] = field(default_factory=dict)
    writable: Iterable[StrPath] = ()
    readable: Iterable[StrPath] = ()
    edits: bool = True  # Whether it may write to the worktree.
    traced: bool = False  # What it reads is learnt from access times, which need a writable mount.


class Station:
    def __init__(self, machine: Machine, tree: Worktree) -> None:
        self.tree = tree
        self.slot = 0  # Given to each holder in turn.
        self._machine = machine
        self._caches = Caches(tree.path)
        self._litter = tree.path.with_name(f"{tree.name}.litter")
        self._tidying = anyio.Lock(fast_acquire=True)

    async def fit(self, site: Site, commit: str, base: str) -> CommandRun | None:
        """Make it exactly this commit, set up. A `setup` that failed comes back as its run."""
        async with self._tidying:
            needs_setup = await self.tree.checkout(commit, _recipe(site))
            if needs_setup or not self._caches.clean:
                await threaded(self._caches.empty if needs_setup else self._caches.restore)()
        if not needs_setup:
            return None
        passed = environment.passed_names(site, hosted=False)
        setup = Program(_shell(site.policy.setup or ""), base, passed, traced=True)
        run = await self._run(site, setup)
        if run.passed:
            await threaded(self._caches.seal)()
        await self.tree.setup_done(passed=run.passed)
        return None if run.passed else run.model_copy(update={"ending": "setup-failed"})

    async def tidy(self) -> None:
        """Do ahead of time the cleaning that `fit` starts with."""
        async with self._tidying:
            if not self.tree.taken and self.tree.path.exists():
                await self.tree.scrub()
                await self._sweep()

    async def warm(self, site: Site, commit: str) -> None:
        """Write a new worktree's files ahead of time."""
        async with self._tidying:
            if not self.tree.taken:
                await self.tree.checkout(commit, _recipe(site))
        await self.tidy()

    def vacate(self) -> None:
        """The slot is another's from now on, so its temporary folder is set aside for `tidy`."""
        with suppress(OSError):
            self._tmp.rename(self._litter)
        self._machine.slots.release(self.slot)

    @threaded
    def _sweep(self) -> None:
        files.remove(self._litter)
        self._caches.restore()

    async def check(self, site: Site, check: Check) -> CommandRun:
        """Run it, and learn from its test runners what they did."""
        folder = self._tmp.with_suffix(".count")  # Apart, since a test may empty TMPDIR.
        passed = environment.passed_names(site, hosted=check.hosted)
        hooks = await threaded(_hooked)(folder, environment.inherited(site, passed))
        program = Program(_shell(check.command), check.base, passed, hooks, writable=[folder])
        run = await self._run(site, program)
        tests = await threaded(_counted)(folder, self.tree.path)
        return run.model_copy(update={"tests": tests})

    async def _run(self, site: Site, program: Program) -> CommandRun:
        sandbox = await self._machine.sandbox(site.policy.sandbox.mode)
        order = await threaded(self.order)(site, sandbox, program)
        record = await self._machine.run(order)
        output = record.output
        if record.status:
            output += await threaded(self.explain)(site, program, output)
        return CommandRun.model_validate(
            {"ending": record.ending, "status": record.status, "output": output[-MAX_OUTPUT_CHARS:]}
        )

    def order(self, site: Site, sandbox: Backend, program: Program) -> Order:
        files.remove(self._tmp)
        self._tmp.mkdir(mode=0o700, parents=True)
        env = {
            **self._caches.use(),
            **environment.for_git(site, self._tmp),
            **environment.inherited(site, program.passed),
            "TMPDIR": str(self._tmp),
            "XDG_RUNTIME_DIR": str(self._tmp),  # Without it, pnpm insists on /tmp.
            "AGENTFLOW_SLOT": str(self.slot),
            "AGENTFLOW_BASE": program.base,
            **program.env,
        }
        order = Order(
            list(program.argv),
            str(self.tree.path),
            env,
            timeout=site.policy.limits.check_timeout,
            secrets=environment.secrets(program.passed, program.env),
        )
        return sandbox.confine(order, self._access(site, program))

    def explain(self, site: Site, program: Program, output: str) -> str:
        if site.policy.sandbox.mode == "off" or not (lines := denials.suspects(output)):
            return ""
        return denials.explain(lines, self._access(site, program), self._machine.home, site)

    @property
    def _tmp(self) -> Path:
        return self._machine.scratch / str(self.slot)  # Short, to leave room for a socket's name.

    def _access(self, site: Site, program: Program) -> Access:
        values = environment.inherited(site, program.passed).values()
        data = (*(word.rpartition("=")[2] for word in program.argv), *values)
        installed = (*programs.reached(site), *program.argv[:1])
        access = for_site(self._machine.home, site, installed, data)
        access.grant("read", *program.readable)
        access.grant("write", self._caches.path, self._tmp, *program.writable)
        access.grant("write" if program.edits else "read", self.tree.path)
        if not program.traced:
            access.guarded.append(f"{self.tree.path}/.git")
        return access


def _shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def _hooked(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    files.remove(folder)
    folder.mkdir(mode=0o700)
    return counting.prepare(folder, env)


def _counted(folder: Path, worktree: Path) -> Outcomes | None:
    try:
        return counting.read(folder, worktree, worktree)
    finally:
        files.remove(folder)


def _recipe(site: Site) -> Recipe:
    return Recipe(site.checkout, site.policy.setup, site.policy.copy_ignored)


class Stations:
    """Workers have one pool of these, and checks another."""

    def __init__(self, machine: Machine, repository: Repository, folder: Path) -> None:
        self._machine = machine
        self._pool = Pool(repository, folder)
        self._stations: dict[str, Station] = {}

    async def take(self) -> Station:
        """One in which no process works, with a slot."""
        held = []
        try:
            while True:
                held.append(self._pool.take())
                if not await threaded(processes.inside)(held[-1].path):
                    return self._station(held.pop(), self._machine.slots.take())
        finally:
            for tree in held:
                self._pool.release(tree)

    def claim(self, name: str, slot: int) -> Station:
        return self._station(self._pool.claim(name), slot)

    def warm(self, site: Site, commit: str) -> None:
        """Have one ready before the first is asked for."""
        if not self._stations:
            tree = self._pool.take()
            self._pool.release(tree)
            self._machine.soon(partial(self._station(tree, 0).warm, site, commit))

    def release(self, station: Station) -> None:
        station.vacate()
        self._pool.release(station.tree)
        self._machine.soon(station.tidy)

    async def remove(self) -> None:
        for station in list(self._stations.values()):
            self._pool.claim(station.tree.name)
            await station.tidy()  # Does nothing to a claimed one, but waits for one under way.
        try:
            await self._pool.remove()
        except Refusal:
            for station in self._stations.values():
                self._pool.release(station.tree)
            raise
        self._stations.clear()

    def _station(self, tree: Worktree, slot: int) -> Station:
        if tree.name not in self._stations:
            self._stations[tree.name] = Station(self._machine, tree)
        self._stations[tree.name].slot = slot
        return self._stations[tree.name]
