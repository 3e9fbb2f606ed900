"""Work cannot rewrite its judge. It lands without a review only if all of these hold:

1. The owner named its files.
2. One of its checks fails without it, and passes with it.
3. No test that ran on the base is gone or skipped, and none changed that `writes` does not name.

Each that it misses is a doubt. So is an agent's hand in a merge, a revert, or a conflict
with the owner's commits.
"""

from collections.abc import Collection, Iterator, Sequence

from agentflowd.core.common import counted, one_line, plain, some
from agentflowd.core.common.globs import EVERYTHING
from agentflowd.core.model import Policy, Root, Task, TaskSpec
from agentflowd.core.model.records import Contrast, Doubt, DoubtKind
from agentflowd.core.proof import rows

# With nobody to review, these are put to the owner. The others land, marked.
_ABOUT_TESTS: tuple[DoubtKind, ...] = ("tests-lost", "tests-changed")


def is_weighed(task: Task) -> bool:
    """Research changes nothing, and a merge or a revert is no new work."""
    return bool(task.kept.paths) and not task.chore


def names_its_files(spec: TaskSpec) -> bool:
    return not any(set(glob) <= {"*", "/"} for glob in spec.boundary)


def about_lost(tests: Collection[str]) -> Doubt:
    return Doubt(kind="tests-lost", subjects=tuple(sorted(tests)))


def newly_lost(tasks: Sequence[Task], lost: Collection[str]) -> set[str]:
    """A task is asked once about lost tests, and a chore takes tests away by right."""
    known = [doubt for task in tasks for doubt in task.doubts if doubt.kind == "tests-lost"]
    if len(tasks) == 1 and (known or tasks[0].chore):
        return set()
    return set(lost).difference(*(doubt.subjects for doubt in known))


def can_review(policy: Policy, spec: TaskSpec) -> bool:
    route = policy.routes.get(spec.review_route)
    return bool(route and "review" in route.roles)


def for_the_owner(task: Task) -> list[Doubt]:
    return [doubt for doubt in task.doubts if doubt.kind in _ABOUT_TESTS]


def is_unvouched(task: Task) -> bool:
    return bool(task.doubts) and not task.cleared_by


def told(root: Root, task: Task, doubt: Doubt) -> str:
    match doubt.kind:
        case "files-unnamed":
            return "The plan does not name its files, so it could have changed its own checks."
        case "nothing-fails":
            said = [
                f"`{one_line(row.command, 200)}` {contrast}"
                for row in rows.task_checks(root, task)
                if (contrast := root.contrasts.get(row.key))
            ]
            return f"No check fails without the work: {'; '.join(said) or 'it has none'}."
        case "tests-lost":
            names = [one_line(name, 200) for name in doubt.subjects[:50]]
            more = f" and {len(doubt.subjects) - 50} more" * (len(doubt.subjects) > 50)
            lost = counted(len(doubt.subjects), "test no longer runs", "tests no longer run")
            return f"{lost}: {', '.join(names)}{more}."
        case "tests-changed":
            changed = plain(some(doubt.subjects, 50))
            return f"It changes tests or test settings that `writes` does not name: {changed}."
        case "resolution":
            return "An agent finished what git could not, and may have dropped one side."


def found(task: Task, contrasts: Sequence[Contrast], lost: Collection[str]) -> Iterator[Doubt]:
    if task.chore or task.kept.resolves:
        yield Doubt(kind="resolution")
    if is_weighed(task):
        if not names_its_files(task.spec) or EVERYTHING in task.allowed:
            yield Doubt(kind="files-unnamed")
        if not any(contrast.fails for contrast in contrasts):
            yield Doubt(kind="nothing-fails")
    if lost:
        yield about_lost(lost)
    if task.judge_changes:
        yield Doubt(kind="tests-changed", subjects=task.judge_changes)
