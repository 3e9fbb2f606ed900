"""The root's commits as history: what their messages say, and which of them a branch has."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from agentflowd.core.common import one_line
from agentflowd.core.model import Root, Task
from agentflowd.core.proof import rows, words

_LONGEST_SUBJECT = 1000
_ROOT, _TASK, _SQUASHES = "Agentflow-Root", "Agentflow-Task", "Agentflow-Squashes"


class Author(NamedTuple):
    name: str
    email: str
    date: str


class Logged(NamedTuple):
    """A commit that is no merge."""

    commit: str
    parent: str  # Empty for a repository's first commit.
    author: Author
    message: str

    @property
    def subject(self) -> str:
        return one_line(self.message.partition("\n")[0])


def subject(words: str) -> str:
    return one_line(words, _LONGEST_SUBJECT)


def trailers(root: Root, task: str) -> str:
    return f"{_ROOT}: {root.id}\n{_TASK}: {task}\n"


def task_of(root: Root, logged: Logged) -> str | None:
    """None for a commit that a person made."""
    return _trailer(logged, _TASK) if _trailer(logged, _ROOT) == root.id else None


def signed_off(message: str, line: str) -> str:
    """For a message that ends in trailers. An empty line adds nothing."""
    return message if not line or line in message.split("\n") else f"{message.rstrip()}\n{line}\n"


def squashed(root: Root, commits: Sequence[Logged], tip: str) -> str:
    subjects = [each.message.partition("\n")[0] for each in commits]
    listed = "".join(f"- {each}\n" for each in subjects)
    ending = f"{_ROOT}: {root.id}\n{_SQUASHES}: {tip}\n"
    return "\n".join((f"{subject(root.approval.plan.goal)}\n", listed, ending))


def held(
    root: Root, ours: Sequence[Logged], theirs: Sequence[Logged], same_patch: Collection[str]
) -> list[bool]:
    """For each of our commits, whether theirs hold it: copied, amended or squashed."""
    squashes = {root.as_staged(tip) for each in theirs if (tip := _trailer(each, _SQUASHES))}
    until = max((n for n, each in enumerate(ours) if each.commit in squashes), default=-1)
    # Rebasing and amending keep a commit's author and date.
    copies = Counter((task_of(root, each), each.author) for each in theirs)
    found = []
    for number, each in enumerate(ours):
        task = task_of(root, each)
        copied = bool(task and copies[task, each.author] > 0)
        copies[task, each.author] -= 1
        found.append(copied or number <= until or each.commit in same_patch)
    return found


def _trailer(logged: Logged, key: str) -> str | None:
    found = re.findall(rf"^{key}: (\S+)$", logged.message, re.MULTILINE)
    return found[-1] if found else None


def commit_message(root: Root, task: Task) -> str:
    """Only approved words go into history: nothing that a worker wrote."""
    said = (
        f"- {words.of_landing_row(root, task, row).capitalize()}: {one_line(row.row.text, 200)}\n"
        for row in rows.of_task(root, task)
        if row.row.text != task.spec.label
    )
    ending = trailers(root, task.id)
    if word := words.of_task(root, task):
        ending += f"Agentflow-Proof: {word}\n"
    title = subject(task.spec.label) + "\n"
    return "\n".join(filter(None, (title, "".join(said), ending)))
