"""The root's commits as history: what their messages say, and which of them a branch has."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from agentflowd.core.common import one_line
from agentflowd.core.model import Root, Task
from agentflowd.core.proof import rows, words

_LONGEST_SUBJECT = 1000
_ROOT, _TASK = "Agentflow-Root", "Agentflow-Task"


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


def squashed(root: Root, commits: Sequence[Logged]) -> str:
    subjects = [each.message.partition("\n")[0] for each in commits]
    listed = "".join(f"- {each}\n" for each in subjects)
    return "\n".join((f"{subject(root.approval.plan.goal)}\n", listed, f"{_ROOT}: {root.id}\n"))


def copied(root: Root, ours: Sequence[Logged], theirs: Sequence[Logged]) -> set[str]:
    """The tasks' commits of which theirs have a copy that says so."""
    tasks = [each for each in ours if task_of(root, each)]
    return _paired(tasks, theirs, lambda each: (task_of(root, each), each.author))


def rewritten(
    root: Root, ours: Sequence[Logged], since: Sequence[Logged], squashed_at: str | None
) -> tuple[set[str], list[Logged]]:
    """Those of ours that a branch which had them has made anew `since`, and what they became.

    Amending, rewording and rebasing keep a commit's author and date. A squash keeps the first's.
    """
    since = [each for each in since if _trailer(each, _ROOT) in (None, root.id)]
    if squashed_at:
        heirs = [each for each in since if each.author.date == squashed_at]
        return {each.commit for each in ours if heirs}, heirs
    authors = {each.author for each in ours}
    heirs = [each for each in since if each.author in authors]
    return _paired(ours, heirs, lambda each: each.author), heirs


def _paired(
    ours: Sequence[Logged], theirs: Sequence[Logged], key: Callable[[Logged], Hashable]
) -> set[str]:
    """One of theirs stands for only one of ours: commits can share their second."""
    left, found = Counter(map(key, theirs)), set()
    for each in ours:
        left[key(each)] -= 1
        if left[key(each)] >= 0:
            found.add(each.commit)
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
