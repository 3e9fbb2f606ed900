"""Claims in a graph that others can change. One that is lost fences the work done under it."""

from collections.abc import Iterable, Mapping

from agentflowd.core.flow import attempts, phases
from agentflowd.core.model import Events, Reason, Root, Task
from agentflowd.core.model.events.tasks import TaskReleased

_CLAIMED = ("running", "native", "checking", "reviewing", "queued")


def held(root: Root, names: Iterable[str] | None = None) -> dict[str, str]:
    """The actor of each confirmed claim, by task. A parked task keeps its claim."""
    if names is None:
        parked = (request.task for request in root.requests.values() if request.task)
        names = (*root.index.active, *parked)
    return {name: root.tasks[name].actor for name in names if _is_claimed(root.tasks[name])}


def lost(root: Root, claims: Mapping[str, str], reasons: Mapping[str, str]) -> Events:
    """`claims` is what the graph was asked about; a task may have moved on since."""
    for name, reason in reasons.items():
        task = root.tasks[name]
        if _is_claimed(task) and task.actor == claims[name] and not root.is_landing(name):
            message = f"{reason} Its work is kept, and will not land under that claim."
            yield from attempts.block(root, task, Reason.CLAIM_LOST, message)
            if _is_claimed(task):
                yield TaskReleased(task=name)


def end_with_this_entry(root: Root) -> bool:
    """The root is over, and the entry being recorded is the last that the graph will get."""
    return bool(root.approval.source) and root.phase in phases.OVER and len(root.outbox) == 1


def _is_claimed(task: Task) -> bool:
    return bool(task.actor) and task.stage.name in _CLAIMED
