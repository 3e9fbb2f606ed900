"""The completion audit: from one complete listing, what still keeps the root from being done."""

from collections.abc import Sequence
from typing import Literal

from agentflowd.core.common import Value, plain, some
from agentflowd.core.flow import phases, requests
from agentflowd.core.model import Events, Reason, Root, Task, task_graph
from agentflowd.core.model.events.root import Surveyed
from agentflowd.core.model.facts import Node
from agentflowd.core.model.records import Flaw
from agentflowd.core.model.stages import Closing, Done, Dropped, is_closed
from agentflowd.core.proof import evidence, rows, words

_REMEDIES: dict[Flaw, str] = {
    "unapproved": "Approve again to take in what was added, or close it.",
    "awaited": "Close what is awaited once it has happened.",
    "changed": "Approve again to take in a change, or undo it.",
    "closed-by-hand": "Closing by hand is not accepted work: reopen it, or skip the task.",
    "reopened-by-hand": "Retry a task that was reopened, or close it again.",
}


class TaskAudit(Value):
    id: str
    result: Literal["passed", "failed"] | None
    proof: words.Word | None
    disposition: str | None
    blocks: bool
    why: str


class Audit(Value):
    status: Literal["complete", "incomplete", "unavailable"]
    blocking: list[str]
    unproven_rows: list[str]
    tasks: list[TaskAudit]


def audit(
    root: Root, *, graph_answers: bool = True, listing: Sequence[Node] | None = None
) -> Audit:
    """From this listing, or else from the last one that the daemon took."""
    survey = _survey(root, listing)
    flaws = survey.flaws
    unproven = [row for row in rows.required(root) if not evidence.is_proven(root, row)]
    held_up = {row.task for row in unproven if not row.needs_final_run or not root.index.open}
    tasks = [_audit_task(root, task, flaws, task.id in held_up) for task in root.tasks.values()]
    blocking = [task.id for task in tasks if task.blocks]
    blocking += [name for name in flaws if name not in root.tasks]
    # A finished root was surveyed on the commit that finished it.
    surveyed = root.surveyed or root.phase in phases.FINISHED
    complete = surveyed and not blocking and not unproven
    available = survey.usable and graph_answers
    return Audit(
        status="unavailable" if not available else "complete" if complete else "incomplete",
        blocking=blocking,
        unproven_rows=[row.key for row in unproven],
        tasks=tasks,
    )


def own_listing(root: Root) -> list[Node]:
    """For a plan file, the journal is the whole record. No task's id is empty."""
    return [Node(id="", parent=None, closed=False)] + [
        Node(id=task.id, parent=task.spec.parent or "", closed=is_closed(task.stage))
        for task in root.tasks.values()
    ]


def surveyed(root: Root, listing: Sequence[Node]) -> Events:
    if fault := _inconsistency(root, listing):
        yield Surveyed(usable=False)
        message = f"The listing of the task graph proves nothing: {fault}."
        yield from requests.ask(root, Reason.GRAPH_CHANGED, message)
        return
    flaws = _flaws(root, listing)
    yield Surveyed(usable=True, flaws=flaws)
    if flaws:
        found = plain(some([f"{name} ({flaw})" for name, flaw in flaws.items()]))
        remedies = " ".join(_REMEDIES[flaw] for flaw in dict.fromkeys(flaws.values()))
        message = f"The task graph differs from what was approved and accepted: {found}. {remedies}"
        yield from requests.ask(root, Reason.GRAPH_CHANGED, message)
    else:
        yield from requests.close_topics(root, Reason.GRAPH_CHANGED)


def _survey(root: Root, listing: Sequence[Node] | None) -> Surveyed:
    if listing is None:
        return Surveyed(usable=root.listing_usable, flaws=root.flaws)
    usable = not _inconsistency(root, listing)
    return Surveyed(usable=usable, flaws=_flaws(root, listing) if usable else {})


def _inconsistency(root: Root, listing: Sequence[Node]) -> str | None:
    below: dict[str, list[str]] = {node.id: [] for node in listing}
    tops = [node.id for node in listing if node.parent is None]
    if len(tops) != 1 or tops[0] in root.tasks:
        return "it does not have exactly one root"
    if len(below) != len(listing):
        return "it lists a task twice"
    for node in listing:
        if node.parent in below:
            below[node.parent].append(node.id)
    if strays := below.keys() - {tops[0], *task_graph.reachable(below, tops[0])}:
        return f"no chain of parents leads from {some(sorted(strays))} to the root"
    expected = (t.id for t in root.tasks.values() if t.planned and not isinstance(t.stage, Dropped))
    if absent := [name for name in expected if name not in below]:
        return f"it lacks {some(absent)}"
    return None


def _flaws(root: Root, listing: Sequence[Node]) -> dict[str, Flaw]:
    return {node.id or root.id: flaw for node in listing if (flaw := _flaw(root, node))}


def _flaw(root: Root, node: Node) -> Flaw | None:
    task = root.tasks.get(node.id)
    if node.parent is None:
        closed = node.closed and not (root.finished_at or root.is_reopening)
        return "changed" if node.changed else "closed-by-hand" if closed else None
    if task and isinstance(task.stage, Dropped | Closing):
        return None
    if not task:
        return "awaited" if node.awaited else "unapproved"
    if node.changed:
        return "changed"
    if node.closed != isinstance(task.stage, Done) and not any(
        entry.task == task.id for entry in root.outbox
    ):
        return "closed-by-hand" if node.closed else "reopened-by-hand"
    return None


def _audit_task(
    root: Root, task: Task, flaws: dict[str, Flaw], has_unproven_rows: bool
) -> TaskAudit:
    waived = any(row.key in root.waivers for row in rows.of_task(root, task))
    disposition = task.stage.disposition if isinstance(task.stage, Dropped) else None
    parent = root.tasks.get(task.spec.parent or "")
    why: str = flaws.get(task.id, "")
    if not why and not is_closed(task.stage):
        why = "open under a closed parent" if parent and is_closed(parent.stage) else "open"
    elif not why and has_unproven_rows:
        why = "a row is not proven"
    return TaskAudit(
        id=task.id,
        result=task.result,
        proof=words.of_task(root, task),
        disposition=disposition or ("waived" if waived else None),
        blocks=bool(why),
        why=why,
    )
