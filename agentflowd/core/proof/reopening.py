"""A task that is opened again loses its proof, and so do the groupings above it."""

from agentflowd.core.flow.relatives import groupings_of
from agentflowd.core.model import Events, Root, Task
from agentflowd.core.model.events.proof import RowsReset
from agentflowd.core.model.events.tasks import TaskReopened
from agentflowd.core.proof import rows


def reopen(root: Root, task: Task, feedback: str) -> Events:
    yield from forget_proof(root, task)
    yield from reopen_groupings(root, task)
    yield TaskReopened(task=task.id, feedback=feedback)


def reopen_groupings(root: Root, task: Task) -> Events:
    """A grouping is done only while its members are: what needs it must wait again."""
    for grouping in reversed(groupings_of(root, task)):
        if grouping.result == "passed":
            yield from forget_proof(root, grouping)
            yield TaskReopened(task=grouping.id)


def forget_proof(root: Root, task: Task) -> Events:
    keys = (row.key for row in rows.of_task(root, task))
    if known := [key for key in keys if key in root.evidence or key in root.waivers]:
        yield RowsReset(rows=tuple(known))
