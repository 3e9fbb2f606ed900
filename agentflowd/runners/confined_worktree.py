"""A pooled worktree with its caches, and how something is run in it, confined."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from agentflowd import counting
from agentflowd.core.common import Refusal
from agentflowd.core.model import CommandRun
from agentflowd.core.model.facts import MAX_OUTPUT_CHARS, Outcomes
from agentflowd.ports import Check, Site
from agentflowd.runners import environment, processes, surroundings, temporary
from agentflowd.runners.caches import Caches
from agentflowd.runners.layer_loan import Loan
from agentflowd.runners.layer_store import pin
from agentflowd.runners.lender import Lender
from agentflowd.runners.machine import Machine
from agentflowd.runners.network import hints, learnt, reach
from agentflowd.runners.owners_environment import Loans
from agentflowd.runners.sandbox import denials
from agentflowd.runners.sandbox.backends import Backend
from agentflowd.runners.surroundings import Program, Surroundings
from agentflowd.runners.wrapper.order import WrapperOrder
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded
from agentflowd.workspace.pool import Pool, Recipe, Worktree


class ConfinedWorktree:
    def __init__(self, machine: Machine, lender: Lender, tree: Worktree) -> None:
        self.tree = tree
        self.slot = 0  # Given to each holder in turn.
        self._machine = machine
        self._lender = lender
        self._loan: Loan | None = None
        self._caches = Caches(tree.path, tree.pin / "caches")
        self._loans = Loans(tree.path)
        self._litter = tree.path.with_name(f"{tree.name}.litter")
        self._tidying = anyio.Lock(fast_acquire=True)

    async def seen_as(self, site: Site) -> Path:
        """Where runs see the worktree: under bubblewrap, at the checkout's own path."""
        sandbox = await self._machine.sandbox(site.policy.sandbox.mode)
        return surroundings.seen_as(self._machine.home, site, sandbox, self.tree.path)

    async def fit(self, site: Site, commit: str, base: str) -> CommandRun | None:
        """Make it exactly this commit, set up. A `setup` that failed comes back as its run."""
        async with self._tidying:
            await self._check_out(site, commit)
            if not self._caches.clean:
                await threaded(self._caches.sweep)()
        mounts = (await self._machine.sandbox(site.policy.sandbox.mode)).overlays
        seen_as, passed = await self.seen_as(site), environment.passed_names(site, hosted=False)
        self._loan = Loan(site, commit, base, self.tree, self._caches, seen_as, mounts)
        learns = commit == site.base
        setup = Program(_shell(site.policy.setup or ""), base, passed, traced=True, learns=learns)
        return await self._lender.lend(self._loan, partial(self._run, site, setup))

    @property
    def setup_seconds(self) -> float:
        """Of the last `fit`."""
        return self._loan.setup_seconds if self._loan else 0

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
                await self._check_out(site, commit)
        await self.tidy()

    async def save(self, ref: str, parents: Sequence[str], writes: Sequence[str]) -> str:
        await self._take_back()
        return await self.tree.save(ref, parents, writes)

    async def amend(self, commit: str, paths: Sequence[str]) -> str:
        await self._take_back()
        return await self.tree.amend(commit, paths)

    async def _check_out(self, site: Site, commit: str) -> None:
        await self._take_back()
        await self.tree.checkout(commit, Recipe(site.checkout, site.policy.copy_ignored))

    async def _take_back(self) -> None:
        if self._loans.may_be_out:
            await threaded(self._loans.take_back)()

    def vacate(self) -> None:
        """The slot is another's from now on, so its temporary folder is set aside for `tidy`."""
        with suppress(OSError):
            if not os.path.lexists(self._litter):  # Else the slot's next run clears it.
                self._tmp.rename(self._litter)
        self._machine.slots.release(self.slot)

    @threaded
    def _sweep(self) -> None:
        temporary.remove(self._litter)
        self._caches.sweep()
        # A worktree with copies keeps its layer, which may be the only one for its path.
        if self._loan and self._loan.layer and self._loan.mounts:
            pin(self.tree.pin, None)
            self._machine.layers.trim()

    @threaded
    def remove_litter(self) -> None:
        temporary.remove(self._litter)

    async def check(self, site: Site, check: Check) -> CommandRun:
        """Run it, and learn from its test runners what they did."""
        folder = self._tmp.with_suffix(".count")  # Apart, since a test may empty TMPDIR.
        passed = environment.passed_names(site, hosted=check.hosted)
        hooks = await threaded(_hooked)(folder, environment.inherited(site, passed))
        program = Program(_shell(check.command), check.base, passed, hooks, writable=[folder])
        learns = reach.is_owners_code(site, check.commit, check.command)
        run = await self._run(site, replace(program, learns=learns))
        tests = await threaded(_counted)(folder, self.tree.path, await self.seen_as(site))
        if check.seals and run.passed and self._loan:
            await self._lender.seal_caches(self._loan)
        reached = await threaded(learnt.read)(self._machine.home, site) if learns else ()
        return run.model_copy(update={"tests": tests, "reached": reached})

    async def _run(self, site: Site, program: Program) -> CommandRun:
        sandbox = await self._machine.sandbox(site.policy.sandbox.mode)
        order = await threaded(self.order)(site, sandbox, program)
        record = await self._machine.run(order)
        if record.reached:
            await threaded(learnt.add)(self._machine.home, site, record.reached)
        output = record.output
        if record.status:
            output += await threaded(self.explain)(site, sandbox, program, output)
        return CommandRun.model_validate(
            {"ending": record.ending, "status": record.status, "output": output[-MAX_OUTPUT_CHARS:]}
            | {"denied": record.denied}
        )

    def order(self, site: Site, sandbox: Backend, program: Program) -> WrapperOrder:
        tmp = temporary.make(self._tmp, short=sandbox.name != "off" and not sandbox.moves)
        argv, env, access = self._surroundings(site, sandbox, program, tmp).prepare(self._loans)
        order = WrapperOrder(
            argv,
            str(self.tree.path),
            env | {"AGENTFLOW_SLOT": str(self.slot), "AGENTFLOW_BASE": program.base},
            timeout=site.policy.limits.check_timeout,
            secrets=environment.secrets(program.passed, program.env),
        )
        if reach.is_limited(site.policy, sandbox):
            home, route = self._machine.home, program.route
            rules = reach.rules(home, site, program.passed, route, learns=program.learns)
            order = order._replace(network=rules)
        return sandbox.confine(order, access)

    def explain(self, site: Site, sandbox: Backend, program: Program, output: str) -> str:
        notes = hints.explain(output, site.policy) if reach.is_limited(site.policy, sandbox) else ""
        if sandbox.name == "off" or not (lines := denials.suspects(output)):
            return notes
        around = self._surroundings(site, sandbox, program, self._tmp.resolve())
        scene = denials.Scene(around.access(), around.home, site, around.private_home)
        return scene.explain(lines) + notes

    @property
    def _tmp(self) -> Path:
        return self._machine.scratch / str(self.slot)

    def _surroundings(
        self, site: Site, sandbox: Backend, program: Program, tmp: Path
    ) -> Surroundings:
        home = self._machine.home
        return Surroundings(home, site, sandbox, program, self.tree.path, self._caches, tmp)


def _shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def _hooked(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    files.remove(folder)
    folder.mkdir(mode=0o700)
    return counting.prepare(folder, env)


def _counted(folder: Path, worktree: Path, seen_as: Path) -> Outcomes | None:
    try:
        return counting.read(folder, worktree, seen_as)
    finally:
        files.remove(folder)


class ConfinedPool:
    """Workers have one pool of these, and checks another."""

    def __init__(self, machine: Machine, lender: Lender, pool: Pool) -> None:
        self._machine, self._lender = machine, lender
        self._pool = pool
        self._stations: dict[str, ConfinedWorktree] = {}

    async def take(self) -> ConfinedWorktree:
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

    def claim(self, name: str, slot: int) -> ConfinedWorktree:
        return self._station(self._pool.claim(name), slot)

    def warm(self, site: Site, commit: str) -> None:
        """Have one ready before the first is asked for."""
        if not self._stations:
            tree = self._pool.take()
            self._pool.release(tree)
            self._machine.soon(partial(self._station(tree, 0).warm, site, commit))

    def release(self, station: ConfinedWorktree) -> None:
        station.vacate()
        self._pool.release(station.tree)
        self._machine.soon(station.tidy)

    async def remove(self) -> None:
        for station in list(self._stations.values()):
            self._pool.claim(station.tree.name)
            await station.tidy()  # Does nothing to a claimed one, but waits for one under way.
            await station.remove_litter()
        try:
            await self._pool.remove()
        except Refusal:
            for station in self._stations.values():
                self._pool.release(station.tree)
            raise
        self._stations.clear()

    def _station(self, tree: Worktree, slot: int) -> ConfinedWorktree:
        if tree.name not in self._stations:
            self._stations[tree.name] = ConfinedWorktree(self._machine, self._lender, tree)
        self._stations[tree.name].slot = slot
        return self._stations[tree.name]
