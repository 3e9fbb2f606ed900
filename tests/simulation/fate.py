"""The one source of chance. It decides how long each step takes, and what goes wrong."""

import asyncio
import random
from collections import Counter

from agentflowd.ports import Unavailable

MOST_STEPS = 30_000


class Violation(AssertionError):
    pass


class Injected(Unavailable):
    """A failure that the simulation caused, and that the daemon must bear."""


class Fate(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.rates = {}  # The chance of each kind of fault, at each opportunity.
        self.happened = Counter()
        self.steps = 0
        self.crash_at = None
        self.violation = None
        self.on_violation = lambda: None

    def stir(self, most):
        """A seed has only some kinds of fault, so that no kind always hides another."""
        share = self.choice((0.25, 0.5, 0.9))
        self.rates = {
            kind: rate * self.random() for kind, rate in most.items() if self.random() < share
        }

    def befalls(self, kind):
        if kind in self.rates and self.random() < self.rates[kind]:
            self.happened[kind] += 1
            return True
        return False

    def first_of(self, *kinds):
        return next(filter(self.befalls, kinds), None)

    def around(self, seconds):
        """Mostly less than that, and now and then much more, so that anything can overtake."""
        return seconds * min(self.paretovariate(1) - 1, 100)

    def require(self, condition, claim):
        """Recorded as well as raised, since the daemon would catch it and try again."""
        if not condition:
            self.fail(violation := Violation(claim))
            raise violation

    def fail(self, error):
        self.violation = self.violation or error
        self.on_violation()


class Life:
    """One daemon process. Once it is dead, nothing that its tasks do reaches the world."""

    def __init__(self, fate, on_death):
        self.fate, self.dead, self._on_death = fate, False, on_death

    def die(self):
        self.dead = True
        self._on_death()

    def step(self):
        """A point at which the process may be killed."""
        fate = self.fate
        if not self.dead:
            fate.steps += 1
            if fate.steps == MOST_STEPS // 2:
                fate.rates = {}  # Hours of faults can keep a watcher busy, which is no circle.
            fate.require(fate.steps < MOST_STEPS, "the daemon goes round in circles")
            if fate.steps == fate.crash_at or fate.befalls("crash"):
                self.die()
        if self.dead:
            raise Injected("killed")

    async def pause(self, seconds=0.02):
        await asyncio.sleep(self.fate.around(seconds))

    async def call(self, action, *arguments, seconds=0.02):
        """The request can be lost, or its reply; the process can die on either side of it."""
        await self.pause(seconds)
        self.step()
        if self.fate.befalls("lost-request"):
            raise Injected("no answer")
        outcome = action(*arguments)
        self.step()
        if self.fate.befalls("late-reply"):
            await self.pause(5)
            self.step()
        if self.fate.befalls("lost-reply"):
            raise Injected("no answer")
        return outcome
