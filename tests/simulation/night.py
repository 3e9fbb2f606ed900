"""One plan without chance: a worker takes 21 s and a check 3 s. Every run is kept."""

from collections import Counter

import anyio

from tests.simulation import plans
from tests.simulation.owner import Owner
from tests.simulation.world import Simulation


class Night(Simulation):
    def __init__(self, *tasks, plan=None, **policy):
        super().__init__(0)
        self._approval = plans.approval(self.base, tasks, policy, **plan or {})
        self.fate.around = lambda seconds: seconds
        self.checks, self.outcomes = [], {}  # By command: how it ends, whatever the files say.
        self._check, self.machine.check = self.machine.check, self._kept

    def _kept(self, check):
        self.checks.append(check)
        return self.outcomes.get(check.command) or self._check(check)

    def tell(self, then=None):
        """Runs the plan until it rests, or starts it and leaves the rest to `then`."""

        async def story(night):
            await self.approve(self._approval)
            await Owner(self).start()
            await (then or Night.rest)(self)

        return self.run(story)

    async def until(self, condition):
        with anyio.fail_after(3600):
            while not condition():
                await anyio.sleep(0.1)

    async def rest(self):
        await self.until(lambda: self.supervisor.at_rest)
        await anyio.sleep(1)

    def runs(self):
        """How often each command ran on each tree."""
        return Counter((self.repository.tree(x.commit), x.command) for x in self.checks)

    def commands(self):
        return Counter(check.command for check in self.checks)

    def first(self, kind):
        return next(record for record in self.judge.records if record.event.kind == kind)
