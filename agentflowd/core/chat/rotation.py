"""Progress is accepted evidence, by task class. Enough of it is a reason for a fresh chat."""

from dataclasses import dataclass
from typing import get_args

from agentflowd.core.flow import phases
from agentflowd.core.model import Events, Root, Task
from agentflowd.core.model.chat_records import Rotation
from agentflowd.core.model.events.chat import Rotated
from agentflowd.core.model.field_types import TaskClass
from agentflowd.core.model.stages import Done, is_closed


@dataclass(slots=True)
class ClassProgress:
    completed: int = 0
    evidence: int = 0


def by_class(root: Root) -> dict[TaskClass, ClassProgress]:
    """Evidence is a row that passed, a finding of a finished task, or a review pass's verdict."""
    tallies = {name: ClassProgress() for name in get_args(TaskClass)}
    for task in root.tasks.values():
        if _is_completed(root, task):
            tallies[task.spec.task_class].completed += 1
            tallies[task.spec.task_class].evidence += len(
                task.report.findings if task.report else ()
            )
    for key, by_commit in root.evidence.items():
        name, of_task, _ = key.partition("/")
        if of_task and any(seen.passed for seen in by_commit.values()):
            tallies[root.tasks[name].spec.task_class].evidence += 1
    tallies["review"].evidence += sum(
        bool(launch.axis) and launch.outcome in ("approve", "changes-requested")
        for launch in root.launches.values()
    )
    return tallies


def completed(root: Root) -> tuple[int, int]:
    """Tasks, and phases of the plan that have a finished task and no open one."""
    tasks = root.tasks.values()
    begun = {task.spec.phase for task in tasks if task.spec.phase and isinstance(task.stage, Done)}
    unfinished = {task.spec.phase for task in tasks if not is_closed(task.stage)}
    return sum(_is_completed(root, task) for task in tasks), len(begun - unfinished)


def since_rotation(root: Root) -> tuple[int, int]:
    tasks, phases = completed(root)
    return max(0, tasks - root.rotation.tasks), max(0, phases - root.rotation.phases)


def thresholds(root: Root) -> tuple[int, int]:
    limits = root.policy.limits
    return (
        root.rotation.after_tasks or limits.rotate_after_tasks,
        root.rotation.after_phases or limits.rotate_after_phases,
    )


def recommends_rotation(root: Root) -> bool:
    pairs = zip(since_rotation(root), thresholds(root), strict=True)
    return root.phase not in phases.OVER and any(done >= most for done, most in pairs)


def rotate(root: Root, after_tasks: int | None = None, after_phases: int | None = None) -> Events:
    """It touches neither the lease, the phase nor the task graph."""
    tasks, phases = completed(root)
    yield Rotated(
        rotation=Rotation(
            number=root.rotation.number + 1,
            tasks=tasks,
            phases=phases,
            after_tasks=after_tasks or root.rotation.after_tasks,
            after_phases=after_phases or root.rotation.after_phases,
        )
    )


def _is_completed(root: Root, task: Task) -> bool:
    return task.planned and isinstance(task.stage, Done) and not root.index.is_grouping(task)
