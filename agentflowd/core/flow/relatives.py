"""Which tasks stand above, below or after a task, and are still open."""

from agentflowd.core.model import Root, Task, task_graph
from agentflowd.core.model.stages import Waiting, releases_dependants


def dependants(root: Root, task: Task) -> list[Task]:
    later = (root.tasks[name] for name in task_graph.reachable(root.index.dependants, task.id))
    return [each for each in later if not root.index.is_grouping(each)]


def open_dependants(root: Root, task: Task) -> list[Task]:
    return list(filter(is_open, dependants(root, task)))


def landed_dependants(root: Root, task: Task) -> list[Task]:
    later = filter(root.index.has_worker, dependants(root, task))
    return list(filter(has_delivered, later))


def held_up_by(root: Root, task: Task) -> list[Task]:
    """The open tasks that need this one, or a grouping of it."""
    needed = (task, *groupings_of(root, task))
    names = dict.fromkeys(name for each in needed for name in root.index.dependants[each.id])
    later = (root.tasks[name] for name in names)
    return [each for each in later if is_open(each) and not root.index.is_grouping(each)]


def open_members(root: Root, task: Task) -> list[Task]:
    """All that a grouping still stands for, the deepest first."""
    members = [task] if root.index.is_grouping(task) else []
    for member in members:
        members += (root.tasks[name] for name in root.index.children.get(member.id, ()))
    return list(filter(is_open, reversed(members[1:])))


def groupings_of(root: Root, task: Task) -> list[Task]:
    parent = root.tasks.get(task.spec.parent or "")
    above = []
    while parent and root.index.is_grouping(parent):
        above.append(parent)
        parent = root.tasks.get(parent.spec.parent or "")
    return above


def is_open(task: Task) -> bool:
    return task.result != "passed" and not task.decision


def has_delivered(task: Task) -> bool:
    return bool(task.landed) or (task.result == "passed" and not task.decision)


def first_causes(root: Root, task: Task) -> list[Task]:
    """The unfinished tasks that it waits for, however indirectly, and that wait for no other."""
    found: list[Task] = []
    queue, seen = [task], {task.id}
    for each in queue:
        if isinstance(each.stage, Waiting) and root.index.unmet[each.id] and not each.request:
            needs = [name for name in root.index.needs[each.id] if name not in seen]
            seen.update(needs)
            queue += [root.tasks[n] for n in needs if not releases_dependants(root.tasks[n].stage)]
        elif each is not task:
            found.append(each)
    return sorted(found, key=lambda each: not each.request)
