"""The twins without chance or time: they do what a test has said, or wait for it to say more."""

import json

from agentflowd.core.model import CommandRun
from agentflowd.graphs.plan_file import PlanFileGraph
from tests.simulation import github, runner, world
from tests.simulation.fate import Life
from tests.simulation.git import MARKER


class Waits(Exception):
    """Only the test can end this wait. The effect is given up, and begun again later."""


class Instant(Life):
    async def call(self, action, *arguments, seconds=0):
        return action(*arguments)


class Clock:
    def __init__(self, script):
        self._script = script

    def now(self):
        return self._script.now

    async def sleep_until(self, moment):
        if moment > self.now():
            raise Waits


class Machine(runner.Machine):
    def __init__(self, fate, script):
        super().__init__(fate, script.clock, script.repository, judge=None)
        self._script = script
        self.with_work = None  # While work is compared, every other commit is without it.

    def start(self, job):
        """A worker resolves conflicts and writes the first of its paths as soon as it starts."""
        if (job.launch, job.run) not in self.runs:
            contract, seat = json.loads(job.contract), self.seats[job.launch]
            conflicts = [path for path, text in seat.files.items() if MARKER in text]
            seat.files |= dict.fromkeys(conflicts + contract["writes"][:1], f"{job.launch}\n")
            seat.begun, self.runs[job.launch, job.run] = True, runner.Run(contract)
        return self.runs[job.launch, job.run]

    def check(self, check):
        script, command = self._script, check.command
        if self.with_work not in (None, check.commit):
            return script.runs_without.get(command) or CommandRun(status=1)
        run = script.runs.get(command) or CommandRun(status=int(command in script.failing))
        script.saw(check, run)
        return run


class Runner(runner.Runner):
    async def run(self, job):
        if not (exit := self._machine.start(job).exit):
            raise Waits
        return exit

    async def await_login(self, route, since):
        raise Waits


class GitHub(github.GitHub):
    reported = None  # The run that the next look finds.

    def runs(self, commit):
        run, self.reported = self.reported, None
        if not run:
            raise Waits
        return [run]


class World(world.World):
    def graph(self, root):
        return PlanFileGraph(lambda: self._simulation.listing(root()))

    def runner(self, name, site):
        return Runner(self._simulation.machine, self._life, site)
