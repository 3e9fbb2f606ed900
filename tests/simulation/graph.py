"""A tracker outside the daemon: it keeps its own record, goes down, and is edited by hand."""

import asyncio

from agentflowd.core.common import Refusal
from agentflowd.core.model.facts import Node
from tests.simulation.fate import Injected

ROOT = "the-root"


class Tracker:
    def __init__(self, fate, judge):
        self.fate, self.judge = fate, judge
        self.entries, self.closed = {}, set()
        self.meddled = set()  # Closed or reopened by hand.
        self.down_until = 0

    def listing(self, plan):
        places = [(ROOT, None), *((spec.id, spec.parent or ROOT) for spec in plan.tasks)]
        nodes = [Node(id=name, parent=up, closed=self._is_closed(name)) for name, up in places]
        if self.fate.befalls("partial-listing"):
            del nodes[self.fate.randrange(len(nodes)) :]
        return nodes

    def claim(self, task):
        if self._is_closed(task) or self.fate.befalls("stolen-claim"):
            raise Refusal("claim-lost", f"{task} is closed, or assigned to someone else.")

    def keep(self, claims):
        return {
            task: f"{task} was reclaimed." for task in claims if self.fate.befalls("stolen-claim")
        }

    def record(self, entry):
        self.judge.entry_written(entry)
        if self.fate.befalls("refused-entry"):
            raise Refusal("leased", "Another controller holds the root.")
        if entry.key in self.entries:
            self.fate.require(self.entries[entry.key] == entry, f"two entries share {entry.key}")
            return
        self.entries[entry.key], name = entry, entry.task or ROOT
        if entry.closes or entry.reopens:
            self.meddled.discard(name)
            (self.closed.add if entry.closes else self.closed.discard)(name)

    def _is_closed(self, name):
        return (name in self.closed) != (name in self.meddled)


class Graph:
    def __init__(self, tracker, life, root):
        self._tracker, self._life, self._root = tracker, life, root

    async def listing(self):
        return await self._call(self._tracker.listing, self._root().approval.plan)

    async def claim(self, task, actor):
        await self._call(self._tracker.claim, task)

    async def record(self, entry):
        await self._call(self._tracker.record, entry)

    async def keep(self, claims):
        return await self._call(self._tracker.keep, claims)

    async def release(self, but):
        await self._call(list, but)

    async def _call(self, action, argument):
        if (left := self._tracker.down_until - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(self._life.fate.choice((0, left)))  # It fails, or it hangs.
            raise Injected("the tracker is down")
        return await self._life.call(action, argument, seconds=0.2)
