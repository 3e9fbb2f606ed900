"""The root's one pull request: what it says, and who may open or merge it."""

import re
from collections.abc import Iterator

from agentflowd.core.common import Refusal, one_line
from agentflowd.core.common.text import ticks_for
from agentflowd.core.flow import phases
from agentflowd.core.model import Root
from agentflowd.core.proof import doubts, evidence, words

_MOST_CHARS = 60_000  # GitHub takes 65,536.
_HARMLESS = re.compile(r"(?:(?!://|www\.|GH-\d)[^\\`*_{}\[\]<>#@|~&$])*", re.I)


def check_permitted(root: Root, *, merge: bool) -> None:
    for permission in ("push", "merge") if merge else ("push",):
        if not getattr(root.policy.permissions, permission):
            raise Refusal(
                "not-permitted",
                f"The approved policy lacks the {permission} permission. Set it under "
                "[permissions] in .agentflow/policy.toml, and approve the plan again.",
            )


def title(root: Root) -> str:
    return one_line(root.approval.plan.goal, 200)


def body(root: Root) -> str:
    kept, size = [], 0
    for line in _lines(root):
        if (size := size + len(line) + 1) > _MOST_CHARS:
            kept += ["", "There is more than fits here: see `agentflowctl report`."]
            break
        kept.append(line)
    return "\n".join(kept) + "\n"


def _lines(root: Root) -> Iterator[str]:
    verdict = "Complete" if root.phase in phases.FINISHED else "**Not yet complete**"
    yield from (f"Goal: {_text(root.approval.plan.goal, 2000)}", "", f"{verdict} at {root.tip}.")
    yield f"Rows: {words.summary(words.tally(root))}."
    tasks = root.tasks.values()
    if doubted := [task for task in tasks if task.landed and task.doubts]:
        yield from _table("Work that its checks do not prove", "Task", "Standing", "Why")
    for task in doubted:
        why = " ".join(doubts.told(root, task, doubt) for doubt in task.doubts)
        yield _row(_text(task.id), words.of_task(root, task) or "", _text(why, 1000))
    if changed := [(task, path) for task in tasks if task.landed for path in task.judge_changes]:
        yield from _table("Changes to existing tests", "Task", "File")
        yield from (_row(_text(task.id), _text(path)) for task, path in changed)
    if root.gates:
        yield from _table("CI", "Gate", "Commit", "Result", "Runs")
    for name, watch in root.gates.items():
        for seen in filter(None, (*watch.failures, watch.receipt)):
            links = (f"[{run.id}.{run.attempt}](<{run.url}>)" for run in seen.runs)
            result = "passed" if seen.all_green else "failed"
            yield _row(_text(name), seen.commit[:12], result, " ".join(links))
    yield from _table("Evidence", "Row", "Claim", "Standing", "Seen by", "Lane", "Commit")
    for row, word in words.of_rows(root):
        last = evidence.latest(root, row)
        source = (last.seen_by, last.lane, last.commit[:12]) if last else ("", "", "")
        yield _row(_text(row.key), _text(row.row.text), word, *source)
    if decided := [task for task in tasks if task.decision]:
        yield from _table("Closed by a decision", "Task", "Disposition", "Decision")
    for task in decided:
        yield _row(_text(task.id), task.disposition or "", _text(str(task.decision)))


def _table(heading: str, *columns: str) -> tuple[str, ...]:
    return "", f"### {heading}", "", _row(*columns), _row(*["---"] * len(columns))


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _text(text: str, most: int = 200) -> str:
    """Only in a code span does GitHub leave mentions, issue numbers and markup alone."""
    line = one_line(text, most)
    if _HARMLESS.fullmatch(line):
        return line
    ticks = ticks_for(line)
    return f"{ticks} {line} {ticks}"
