"""What is said of a worker's new files that git ignores, and that are therefore not its work."""

from agentflowd.core.common import globs, plain, some
from agentflowd.core.model import Task, Work


def for_writer(work: Work | None) -> str:
    if not (work and work.ignored):
        return ""
    return (
        f"Git ignores these new files, so they are no part of the work, and no check saw them: "
        f"{plain(some(work.ignored, 30))}. `git show {work.ref}:PATH` prints each. If one is "
        "needed, move it or stop ignoring it, where the boundary allows that; or else answer "
        "`blocked`, and ask for its exact path in `writes`."
    )


def added_to(feedback: str, work: Work) -> str:
    return "\n\n".join(filter(None, (feedback, for_writer(work))))


def for_owner(task: Task) -> str:
    if not (task.work and task.work.ignored):
        return ""
    names = plain(some(task.work.ignored))
    return f"Left out of {task.id}, since git ignores them: {names}. They are on {task.work.ref}."


def may_be_missed(task: Task) -> bool:
    """One of them lies where the owner expects the task's work."""
    if not (task.work and task.work.ignored):
        return False
    expected = [glob for glob in task.writes if glob != globs.EVERYTHING]
    return any(globs.covers(expected, path) for path in task.work.ignored)
