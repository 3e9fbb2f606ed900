"""Worktrees and workers, which outlive the daemon, and the twin of `ports.Runner` over them."""

import asyncio
from dataclasses import dataclass, field

import anyio

from agentflowd.core.common import Refusal
from agentflowd.core.model import CommandRun
from agentflowd.core.model.facts import Exit, PreparedWorktree, WorkerOutput
from tests.simulation import checks
from tests.simulation.agents import Agent


@dataclass
class Seat:
    start: str
    files: dict
    saved: dict  # The files as they last were on a ref.
    result: bytes | None = None
    begun: bool = False


@dataclass
class Run:
    contract: dict | None = None
    exit: Exit | None = None
    timers: list = field(default_factory=list)
    ended: anyio.Event = field(default_factory=anyio.Event)

    def end(self, exit):
        self.exit = self.exit or exit
        for timer in self.timers:
            timer.cancel()
        self.ended.set()


class Machine:
    def __init__(self, fate, clock, repository, judge):
        self.fate, self.clock, self.repository, self.judge = fate, clock, repository, judge
        self.seats, self.runs = {}, {}
        self.troubles = {}  # By provider: what it answers, and until when.
        # What really happened, for the judge to hold the journal against.
        self.results, self.approvals, self.passes = [], set(), set()
        self.failures, self.uncounted = [], set()

    def workers(self):
        return [run.contract for run in self.runs.values() if not run.exit]

    def reboot(self):
        for run in self.runs.values():
            run.end(Exit(ending="lost"))

    def prepare(self, placement):
        if self.fate.befalls("no-worktree"):
            raise Refusal("git", "The worktree cannot be made.")
        if self.fate.befalls("failed-setup") and not placement.despite_setup:
            return CommandRun(ending="setup-failed", status=1)
        if not (placement.launch in self.seats and self.seats[placement.launch].begun):
            files = self.repository.files(placement.start)
            self.seats[placement.launch] = Seat(placement.start, dict(files), files)
        return PreparedWorktree(slot=0, head=self.seats[placement.launch].start)

    def start(self, job):
        if (job.launch, job.run) not in self.runs:
            self.fate.require(job.launch in self.seats, f"{job.launch} has lost its worktree")
            seat = self.seats[job.launch]
            agent, later = Agent(self, job, seat), asyncio.get_running_loop().call_later
            self.judge.worker_starts(job, agent.contract)
            self.runs[job.launch, job.run] = run = Run(agent.contract)
            seat.begun, seat.result, lasts = True, None, 1 + self.fate.around(20)
            if self.fate.befalls("not-started"):
                run.end(Exit(ending="not-started"))
            else:
                run.timers.append(later(lasts / 3, agent.edit))
                run.timers.append(later(lasts, lambda: run.end(agent.finish())))
        return self.runs[job.launch, job.run]

    def stop(self, job):
        run = self.runs.setdefault((job.launch, job.run), Run())
        run.end(Exit(ending="stopped"))
        return run.exit

    def collect(self, launch, ref, parents):
        if self.fate.befalls("unsaveable"):
            raise Refusal("git", "The worktree cannot be saved.")
        seat, refs = self.seats.get(launch), self.repository.refs
        if not (seat and seat.begun):
            return WorkerOutput(commit=refs.setdefault(ref, parents[0]))
        self._require_quiet(launch)
        refs[ref], seat.saved = self.repository.commit(seat.files, parents), dict(seat.files)
        return WorkerOutput(commit=refs[ref], result=seat.result)

    def retain(self, launches):
        for launch in [launch for launch in self.seats if launch not in launches]:
            self._require_quiet(launch)
            seat = self.seats.pop(launch)
            self.fate.require(seat.files == seat.saved, f"the work of {launch} is thrown away")

    def check(self, check):
        run = checks.run(self.fate, check.command, self.repository.files(check.commit))
        seen = self.repository.tree(check.commit), check.command
        if run.passed:
            self.passes.add(seen)
        if run.status == 1 and run.ending == "exited":
            self.failures.append((self.repository.files(check.commit), check.command))
        if not run.tests:
            self.uncounted.add(seen)
        return run

    def regenerate(self, check, paths):
        if not (run := self.check(check)).passed:
            return run
        rebuilt = dict.fromkeys(paths, f"good regenerated {check.commit[:7]}\n")
        return self.repository.amend(check.commit, self.repository.files(check.commit) | rebuilt)

    def blockers(self):
        return ["The agent is not on PATH."] * self.fate.befalls("missing-agent")

    def _require_quiet(self, launch):
        at_work = launch in (worker["launch"] for worker in self.workers())
        self.fate.require(not at_work, f"the worktree of {launch} is taken from its live worker")


class Runner:
    def __init__(self, machine, life, site):
        self._machine, self._life, self.site = machine, life, site

    async def blockers(self, routes, tools):
        return await self._life.call(self._machine.blockers)

    async def prepare(self, placement):
        return await self._life.call(self._machine.prepare, placement, seconds=0.3)

    async def run(self, job):
        run = await self._life.call(self._machine.start, job)
        await run.ended.wait()
        return await self._life.call(lambda: run.exit)

    async def stop(self, job):
        return await self._life.call(self._machine.stop, job, seconds=1)

    async def collect(self, launch, ref, parents):
        return await self._life.call(self._machine.collect, launch, ref, parents)

    def retain(self, launches):
        if not self._life.dead:
            self._machine.retain(launches)

    async def check(self, check):
        return await self._life.call(self._machine.check, check, seconds=3)

    async def regenerate(self, check, paths):
        return await self._life.call(self._machine.regenerate, check, paths, seconds=3)

    async def await_login(self, route, since):
        await self._life.call(lambda: None, seconds=600)

    def activity(self, launch):
        return ""

    async def aclose(self):
        pass
