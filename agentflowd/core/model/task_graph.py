"""The shape of a task graph: what waits for what."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter

from agentflowd.core.model.plan import TaskSpec


def children(specs: Iterable[TaskSpec]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for spec in specs:
        if spec.parent:
            found[spec.parent].append(spec.id)
    return dict(found)


def worked(specs: Collection[TaskSpec]) -> list[TaskSpec]:
    """The tasks that an agent does: not the waits, nor parents that only group their children."""
    parents = {spec.parent for spec in specs}
    return [
        spec
        for spec in specs
        if spec.task_class != "external_wait" and (spec.prompt or spec.id not in parents)
    ]


def prerequisites(specs: Mapping[str, TaskSpec]) -> dict[str, list[str]]:
    """A task waits for its needs, for its ancestors' needs, and for its children."""
    below = children(specs.values())
    waits = {}
    for spec in specs.values():
        lineage, ancestor = {spec.id: spec}, specs.get(spec.parent or "")
        while ancestor and ancestor.id not in lineage:
            lineage[ancestor.id] = ancestor
            ancestor = specs.get(ancestor.parent or "")
        needs = (need for member in lineage.values() for need in member.needs)
        waits[spec.id] = [n for n in dict.fromkeys((*needs, *below.get(spec.id, ()))) if n in specs]
    return waits


def invert(waits: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    dependants: dict[str, list[str]] = {name: [] for name in waits}
    for name, needs in waits.items():
        for need in needs:
            dependants[need].append(name)
    return dependants


def path_lengths(dependants: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """For each task, how many tasks its longest chain of dependants has, itself included."""
    lengths: dict[str, int] = {}
    for name in TopologicalSorter(dependants).static_order():
        lengths[name] = 1 + max((lengths[later] for later in dependants[name]), default=0)
    return lengths


def reachable(edges: Mapping[str, Iterable[str]], start: str) -> list[str]:
    found, frontier = {start: None}, [start]
    for name in frontier:
        for later in edges[name]:
            if later not in found:
                found[later] = None
                frontier.append(later)
    return frontier[1:]
