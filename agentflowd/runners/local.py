"""Runs one root's workers and checks on this machine: the `ports.Runner` adapter."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio

from agentflowd.core.common import Refusal
from agentflowd.core.model import CommandRun, Route
from agentflowd.core.model.facts import Exit, PreparedWorktree, WorkerOutput
from agentflowd.places import Home, rescue_refs
from agentflowd.ports import Check, DiskFull, Job, Placement, Site, Unavailable
from agentflowd.providers import provider
from agentflowd.runners import environment, file_changes, logs, preflight, processes, programs
from agentflowd.runners.confined_worktree import ConfinedPool, ConfinedWorktree
from agentflowd.runners.launches import LaunchFolders
from agentflowd.runners.lender import Lender
from agentflowd.runners.machine import Machine, Seat
from agentflowd.runners.sandbox.backends import Backend, Off
from agentflowd.runners.start_or_adopt import RunFolder
from agentflowd.runners.surroundings import Program
from agentflowd.runners.wrapper import space
from agentflowd.runners.wrapper.order import ExitRecord, WrapperOrder
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded
from agentflowd.workspace.git import Repository
from agentflowd.workspace.pool import Pool

# Begins the name of an owner's session, which holds a station as a launch does.
ATTACHED = "attached-"


@dataclass(eq=False)
class Seated:
    """A launch that holds a station."""

    launch: LaunchFolders
    station: ConfinedWorktree
    start: str
    quiet: bool = False  # A worker has run, and is known to have ended.
    saved: bool = False  # It is known to hold no work that is not on a ref.
    busy: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    concluding: threading.Lock = field(default_factory=threading.Lock)


class LocalRunner:
    linger = 30.0

    def __init__(self, home: Home, site: Site, machine: Machine) -> None:
        self.site = site
        self._home = home
        self._machine = machine
        self._work = home.root_work(site.key)
        self._repository = Repository(site.git_dir)
        lender = Lender(machine, self._repository.git)
        self._workers, self._checkers = (
            ConfinedPool(machine, lender, Pool(self._repository, self._work / name))
            for name in ("workers", "checks")
        )
        self._approval = programs.ApprovedFiles(self._repository, site, self._work / "approved")
        self._leaving: list[Seated] = []
        self._seated = {
            seat.launch: Seated(
                self.launch(seat.launch), self._workers.claim(seat.worktree, seat.slot), seat.start
            )
            for seat in machine.slots.seats(site.key)
        }

    def launch(self, name: str) -> LaunchFolders:
        return LaunchFolders(self._home, self.site.key, name)

    def attached(self) -> list[str]:
        """The owner's sessions whose work has not been collected."""
        return [name for name in self._seated if name.startswith(ATTACHED)]

    async def is_live(self, name: str) -> bool:
        return await self._run(name, 1).is_live()

    async def blockers(self, routes: Mapping[str, Route], tools: Collection[str]) -> list[str]:
        return await preflight.blockers(self._machine, self._approved(), routes, tools)

    async def prepare(self, placement: Placement) -> PreparedWorktree | CommandRun:
        name = placement.launch
        if not (again := name in self._seated):
            station = await self._workers.take()
            if name in self._seated:
                self._workers.release(station)
            else:
                self._seated[name] = Seated(self.launch(name), station, placement.start)
        seated = self._seated[name]
        station = seated.station
        pids: list[int] = []
        async with seated.busy:
            if self._seated.get(name) is not seated:
                raise Unavailable(f"Launch {name} was given up while it was being prepared.")
            if not await threaded(seated.launch.has_begun)():
                if again and (pids := await threaded(processes.inside)(station.tree.path)):
                    return PreparedWorktree(
                        slot=station.slot, head=seated.start, foreign_processes=tuple(pids)
                    )
                seated.start = placement.start
                await self._machine.slots.keep(
                    Seat(station.slot, self.site.key, name, station.tree.name, seated.start)
                )
                failed = await station.fit(self.site, placement.start, placement.base)
                if failed and not placement.despite_setup:
                    return failed
                self._checkers.warm(self.site, placement.base)
                if self.site.policy.setup:  # It may have taken minutes since the last look.
                    pids = await threaded(processes.inside)(station.tree.path)
        return PreparedWorktree(
            slot=station.slot,
            head=seated.start,  # `fit` has just forced a clean checkout of it, or raised.
            foreign_processes=tuple(pids),
            setup_seconds=station.setup_seconds,
            missing_tools=tuple(t for t in placement.tools if not self._has_tool(station, t)),
        )

    async def run(self, job: Job) -> Exit:
        record = await self._run(job.launch, job.run).finish(
            self._machine.spawner, partial(self._order, job)
        )
        return await self._conclude(job, record)

    async def interactive(self, job: Job, terminal: Mapping[str, str]) -> WrapperOrder:
        """The job's session, confined as its worker would be, for the terminal's wrapper to run."""
        folder = self.launch(job.launch).run_folder(job.run)
        await threaded(folder.mkdir)(parents=True, exist_ok=True)
        order = await self._order(job, interactive=True)
        return order._replace(folder=str(folder), env={**terminal, **order.env})

    async def stop(self, job: Job) -> Exit:
        return await self._conclude(job, await self._run(job.launch, job.run).stop())

    async def collect(self, launch: str, ref: str, parents: Sequence[str]) -> WorkerOutput:
        if seated := self._seated.get(launch):
            async with seated.busy:
                if self._seated.get(launch) is seated and (
                    commit := await _save(seated, ref, parents)
                ):
                    return await threaded(seated.launch.output)(commit)
        # No worker ran, or its worktree has been saved and freed.
        saved = await self._repository.resolve(ref)
        if saved is None:
            await self._repository.move(ref, parents[0], None)
        return await threaded(self.launch(launch).output)(saved or parents[0])

    def retain(self, launches: Collection[str]) -> None:
        for name in [name for name in self._seated if name not in launches]:
            if not name.startswith(ATTACHED):
                self.release(name)

    def release(self, name: str) -> None:
        if not (seated := self._seated.pop(name, None)):
            return
        if seated.saved and not seated.busy.locked():
            self._workers.release(seated.station)
        else:
            self._leaving.append(seated)
            self._machine.soon(partial(self._evict, seated))

    async def check(self, check: Check) -> CommandRun:
        async with self._checker() as station:
            run = await self._check(station, check)
            return run.model_copy(update={"setup_seconds": station.setup_seconds})

    async def regenerate(self, check: Check, paths: Sequence[str]) -> str | CommandRun:
        async with self._checker() as station:
            run = await self._check(station, check, despite_setup=True)
            return await station.amend(check.commit, paths) if run.passed else run

    async def await_login(self, route: Route, since: float) -> None:
        await file_changes.changed_since(self._home.login(route.provider), since)

    async def log(self, launch: str, *, follow: bool, raw: bool) -> AsyncIterator[str]:
        found = self.launch(launch)
        reader = logs.LogReader(found.state, logs.verbatim if raw else found.render)
        async with aclosing(file_changes.changes(found.state)) as turns:
            async for _ in turns:
                last = not follow or launch not in self._seated or await reader.delivered()
                async for text in reader.news():
                    yield text
                if last:
                    return

    def activity(self, launch: str) -> str:
        seated = self._seated.get(launch)
        return seated.launch.activity() if seated else ""

    async def clean(self) -> None:
        for name in list(self._seated):
            self.release(name)
        for seated in list(self._leaving):
            await self._evict(seated)
        await self._workers.remove()
        await self._checkers.remove()
        try:
            await threaded(files.remove)(self._work)
            await threaded(files.remove)(self._home.root_state(self.site.key) / "launches")
        except OSError as error:
            raise Refusal("removal-failed", f"Could not remove {self._work}: {error}") from error

    async def aclose(self) -> None:
        """Nothing to end: workers go on, and a check ends with the call that runs it."""

    def _approved(self) -> programs.ApprovedFiles:
        if self._approval.site is not self.site:
            self._approval = programs.ApprovedFiles(
                self._repository, self.site, self._work / "approved"
            )
        return self._approval

    def _has_tool(self, station: ConfinedWorktree, tool: str) -> bool:
        places = (station.tree.path, station.tree.prepared.lent)
        named = [str(top / tool) for top in places] if "/" in tool else [tool]
        return any(programs.find(self.site, each) for each in named)

    def _run(self, name: str, number: int) -> RunFolder:
        seated = self._seated.get(name)
        if seated is None:
            return RunFolder(self.launch(name).run_folder(number), lambda: None)
        return _run_of(seated, number)

    async def _order(self, job: Job, *, interactive: bool = False) -> WrapperOrder:
        seated = self._seated.get(job.launch)
        if seated is None:
            raise Refusal("no-worktree", f"Launch {job.launch} has no worktree: retry its task.")
        if space.is_full(str(seated.station.tree.path)):
            raise DiskFull(f"{space.NO_SPACE}: {self._home.work}")
        seated.quiet = seated.saved = False
        sandbox = await self._machine.sandbox(self.site.policy.sandbox.mode)
        pinned = None
        if job.route.provider == "command" and not interactive:
            pinned = await self._approved().command((*job.route.command, *job.route.args))
        seen_as = await seated.station.seen_as(self.site)
        return await self._compose(job, seated, sandbox, seen_as, pinned, interactive)

    @threaded
    def _compose(
        self,
        job: Job,
        seated: Seated,
        sandbox: Backend,
        seen_as: Path,
        pinned: list[str] | None,
        interactive: bool,
    ) -> WrapperOrder:
        site, launch, station = self.site, seated.launch, seated.station
        folders = launch.folders(job, station.tree.path, seen_as)
        passed = launch.furnish(site, job, folders).passed
        inherited = environment.inherited(site, passed)
        agent = provider(job.route.provider)
        invocation = (
            agent.attach(job.route, job.resume, folders, inherited)
            if interactive
            else agent.launch(job, folders, inherited)
        )
        name, *arguments = pinned or invocation.argv
        # A missing program is named by its place in a folder where it will not be found either.
        argv = [programs.find(site, name) or os.path.join(launch.files, name), *arguments]
        contract = {
            "AGENTFLOW_CONTRACT": str(launch.contract),
            "AGENTFLOW_INBOX": str(launch.inbox),
            "BD_READONLY": "1",  # A Beads server listens on loopback, which may be open.
        }
        program = Program(
            argv,
            job.base,
            passed,
            env={**invocation.env, **contract},
            writable=(launch.inbox, folders.home, *invocation.writable),
            readable=(launch.files, self._approval.path, *invocation.readable),
            edits=job.role != "review",
            words=(argv[0], *job.route.command, *job.route.args),
            route=job.route,
        )
        return station.order(site, sandbox, program)._replace(
            stdin=job.prompt,
            timeout=job.timeout,
            silence=site.policy.limits.silence,
            result=str(launch.result),
            linger=self.linger,
            **vars(invocation.markers),
        )

    async def _conclude(self, job: Job, record: ExitRecord) -> Exit:
        sandbox: Backend = Off()
        with suppress(Refusal):  # The run may be an earlier daemon's.
            sandbox = await self._machine.sandbox(self.site.policy.sandbox.mode)
        return await self._read_out(job, record, sandbox)

    @threaded
    def _read_out(self, job: Job, record: ExitRecord, sandbox: Backend) -> Exit:
        seated = self._seated.get(job.launch)
        if seated is None:
            return self.launch(job.launch).conclude(job, None, record)
        launch, station = seated.launch, seated.station
        seated.quiet = launch.has_begun() and launch.is_latest(job)
        own = Program((), job.base, (), writable=[launch.work])
        if sys.platform != "linux":  # Only there can the wrapper keep hold of orphans.
            processes.end_marked(launch.inbox)
        with seated.concluding:
            launch.annotate(job, partial(station.explain, self.site, sandbox, own))
            return launch.conclude(job, station.tree.path, record)

    async def _evict(self, seated: Seated) -> None:
        """Free a station once nothing runs in it, and what nobody collected is on a ref."""
        async with seated.busy:
            if seated in self._leaving:
                if not await threaded(seated.launch.saved.exists)():
                    await self._rescue(seated)
                self._leaving.remove(seated)
                self._workers.release(seated.station)

    async def _rescue(self, seated: Seated) -> None:
        git, ref = self._repository, f"{rescue_refs(self.site.root)}/{seated.launch.state.name}"
        if not (commit := await _save(seated, ref, [seated.start])):
            return
        if await git.changes(seated.start, commit):
            await threaded(self._home.rescue_mark(self.site.key).touch)()
        else:
            await git.run("update-ref", "-d", ref, commit)

    @asynccontextmanager
    async def _checker(self) -> AsyncIterator[ConfinedWorktree]:
        station = await self._checkers.take()
        try:
            yield station
        finally:
            self._checkers.release(station)

    async def _check(
        self, station: ConfinedWorktree, check: Check, *, despite_setup: bool = False
    ) -> CommandRun:
        failed = await station.fit(self.site, check.commit, check.base)
        if failed and not despite_setup:
            base = check.base
            sound = base != check.commit and not await station.fit(self.site, base, base)
            return failed.model_copy(update={"base_sets_up": sound})
        return await station.check(self.site, check)


async def _save(seated: Seated, ref: str, parents: Sequence[str]) -> str | None:
    """None when no worker ever ran there."""
    commit = None
    if not seated.quiet:
        for number in await threaded(logs.numbered)(seated.launch.state):
            await _run_of(seated, number).stop()
    if seated.quiet or await threaded(seated.launch.has_begun)():
        writes = (await threaded(seated.launch.terms)()).get("writes", ())
        commit = await seated.station.save(ref, parents, writes)
        await threaded(seated.launch.saved.touch)()
    seated.saved = True
    return commit


def _run_of(seated: Seated, number: int) -> RunFolder:
    worktree: Path = seated.station.tree.path
    end_survivors = partial(processes.end_survivors, worktree, seated.launch.inbox)
    return RunFolder(seated.launch.run_folder(number), end_survivors)
