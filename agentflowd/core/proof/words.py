"""The one set of words for how far a row, a task or a root can be believed."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, get_args

from agentflowd.core.model import Root, Task
from agentflowd.core.proof import doubts, evidence, rows
from agentflowd.core.proof.rows import PlacedRow

Word = Literal[
    "proven",
    "still passing",
    "passed",  # Recorded by a release that never tried a check without the work.
    "reviewed",
    "not proven, not reviewed",
    "waived",
    "untested",
    "failed",
]


def of_rows(root: Root) -> Iterator[tuple[PlacedRow, Word]]:
    unvouched = {t.id for t in root.tasks.values() if t.landed and doubts.is_unvouched(t)}
    for row in rows.required(root):
        standing = evidence.standing(root, row)
        if standing in ("waived", "failed", "untested"):
            yield row, standing
        elif row.means == "check":
            doubted = row.task in unvouched if row.task else bool(unvouched)
            yield row, _of_passed_check(root, row, doubted=doubted)
        else:
            by_ci = (seen := evidence.latest(root, row)) and seen.seen_by == "ci"
            yield row, "still passing" if by_ci else "reviewed"


def of_landing_row(root: Root, task: Task, row: PlacedRow) -> Word:
    """As it will stand once the task has landed."""
    if row.key in root.waivers:
        return "waived"
    if not row.with_task:
        return "untested"
    if row.means != "check":
        return "reviewed"
    return _of_passed_check(root, row, doubted=doubts.is_unvouched(task))


def of_task(root: Root, task: Task) -> Word | None:
    """None: its work is not through yet, or there was nothing to weigh."""
    if task.stage.name not in ("queued", "closing", "done") or task.request:
        return None
    if task.doubts:
        return "reviewed" if task.cleared_by else "not proven, not reviewed"
    contrasts = (root.contrasts.get(rows.key(task.id, row.id)) for row in task.spec.acceptance)
    if any(contrast and contrast.fails for contrast in contrasts):
        return "proven"
    return "reviewed" if task.verdicts else None


def tally(root: Root) -> dict[Word, int]:
    counts = Counter(word for _, word in of_rows(root))
    return {word: counts[word] for word in get_args(Word) if counts[word]}


def summary(counts: dict[Word, int]) -> str:
    return "; ".join(f"{number} {word}" for word, number in counts.items())


def _of_passed_check(root: Root, row: PlacedRow, *, doubted: bool) -> Word:
    if not (contrast := root.contrasts.get(row.key)):
        return "passed"
    if not contrast.fails:
        return "still passing"
    return "not proven, not reviewed" if doubted else "proven"
