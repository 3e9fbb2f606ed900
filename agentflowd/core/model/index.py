"""Look-ups derived from a root's tasks, so that a transition costs the same at any size."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sortedcontainers import SortedSet

from agentflowd.core.model import task_graph
from agentflowd.core.model.stages import Waiting, is_closed, is_under_way, releases_dependants
from agentflowd.core.model.task_state import Launch, Task


class Index:
    def __init__(self, tasks: dict[str, Task], launches: dict[str, Launch]) -> None:
        self._tasks = tasks
        specs = {name: task.spec for name, task in tasks.items()}
        self.children = task_graph.children(specs.values())
        self._worked = {spec.id for spec in task_graph.worked(specs.values())}
        self.needs = task_graph.prerequisites(specs)
        for task in tasks.values():
            self.needs[task.id] += task.after
        self.dependants = task_graph.invert(self.needs)
        self.path_length = task_graph.path_lengths(self.dependants)
        self.unmet = {
            name: sum(not releases_dependants(tasks[need].stage) for need in needs)
            for name, needs in self.needs.items()
        }
        # The longest remaining path starts first: it bounds when the plan can finish.
        order = sorted(tasks, key=lambda name: (-specs[name].priority, -self.path_length[name]))
        self._order, self.rank = order, {name: rank for rank, name in enumerate(order)}
        self._ready_for_agents: SortedSet[int] = SortedSet()
        self._ready_for_daemon: SortedSet[int] = SortedSet()
        self.active: dict[str, Task] = {}  # Under way and not parked.
        self.counts: Counter[str] = Counter()
        self.open = 0
        self.reverts = sum(bool(t.chore and t.chore.kind == "revert") for t in tasks.values())
        self.live = {name: launch for name, launch in launches.items() if launch.stage != "ended"}
        for task in tasks.values():
            self._count(task, 1)
            self._file(task)

    def ready_for_agents(self, most: int) -> list[Task]:
        return [self._tasks[self._order[rank]] for rank in self._ready_for_agents.islice(0, most)]

    def next_for_daemon(self) -> Task | None:
        """A ready task that takes no launch: a grouping, a wait, or a merge not yet tried."""
        ready = self._ready_for_daemon
        return self._tasks[self._order[ready[0]]] if ready else None

    def is_ready(self, task: Task) -> bool:
        return isinstance(task.stage, Waiting) and not task.request and not self.unmet[task.id]

    def has_worker(self, task: Task) -> bool:
        return task.id in self._worked

    def is_grouping(self, task: Task) -> bool:
        return task.id in self.children and not task.spec.prompt

    @contextmanager
    def updating(self, task: Task) -> Iterator[None]:
        released = releases_dependants(task.stage)
        self._count(task, -1)
        yield
        self._count(task, 1)
        self._file(task)
        if change := released - releases_dependants(task.stage):
            for name in self.dependants[task.id]:
                self.unmet[name] += change
                self._file(self._tasks[name])

    def _count(self, task: Task, step: int) -> None:
        self.counts["blocked" if task.request else task.stage.name] += step
        if not is_closed(task.stage):
            self.open += step

    def _file(self, task: Task) -> None:
        rank = self.rank[task.id]
        self._ready_for_agents.discard(rank)
        self._ready_for_daemon.discard(rank)
        if self.is_ready(task):
            launches = self.has_worker(task) and not (task.chore and not task.work)
            (self._ready_for_agents if launches else self._ready_for_daemon).add(rank)
        if is_under_way(task.stage) and not task.request:
            self.active[task.id] = task
        else:
            self.active.pop(task.id, None)
