"""What counts as proof of a row, and who may give it."""

from typing import Literal

from agentflowd.core.common import Refusal
from agentflowd.core.flow import requests
from agentflowd.core.flow.phases import reopen
from agentflowd.core.model import Decision, Events, Root, Row
from agentflowd.core.model.events.proof import EvidenceRecorded, RowAdded, Waived
from agentflowd.core.model.field_types import Lane, Scope
from agentflowd.core.model.records import Evidence
from agentflowd.core.model.stages import is_closed
from agentflowd.core.proof import rows
from agentflowd.core.proof.rows import PlacedRow

Standing = Literal["passed", "reviewed, not tested", "waived", "failed", "untested"]

# What evidence from each lane can stand for.
_ALSO_PROVES: dict[Lane, tuple[Lane, ...]] = {
    "static": ("static",),
    "rendered": ("static", "rendered"),
    "local-runtime": ("static", "rendered", "local-runtime"),
    "architecture-specific": ("static", "rendered", "local-runtime", "architecture-specific"),
    "hosted-runtime": ("static", "rendered", "local-runtime", "hosted-runtime"),
    "manual-ui": ("static", "rendered", "manual-ui"),
    "approved-untested": (),
}


def weakness(row: Row, lane: Lane | None, scope: Scope | None) -> str | None:
    if lane and row.needed_lane not in _ALSO_PROVES[lane]:
        return f"row {row.id} needs {row.needed_lane} evidence, and this is {lane}"
    if scope == "component" and row.scope == "whole-chain":
        return f"row {row.id} needs whole-chain evidence, and this covers one component"
    return None


def latest(root: Root, row: PlacedRow) -> Evidence | None:
    """The evidence that speaks for the row now. A root's own rows are about the staging tip."""
    by_commit = root.evidence.get(row.key, {})
    return next(reversed(by_commit.values()), None) if row.task else by_commit.get(root.tip)


def standing(root: Root, row: PlacedRow) -> Standing:
    seen = latest(root, row)
    if row.key in root.waivers:
        return "waived"
    if seen and not seen.passed:
        return "failed"
    if not seen or weakness(row.row, seen.lane, seen.scope):
        return "untested"
    return "reviewed, not tested" if row.means == "review" else "passed"


def is_proven(root: Root, row: PlacedRow) -> bool:
    if row.needs_final_run and row.key not in root.waivers:
        seen = root.evidence.get(row.key, {}).get(root.tip)
        return bool(seen and seen.final and seen.passed)
    return standing(root, row) not in ("failed", "untested")


def awaited(root: Root) -> list[str]:
    """The rows for which CI or the owner has yet to speak."""
    outside = (row for row in rows.required(root) if row.means in ("outside", "waiver"))
    return [row.key for row in outside if standing(root, row) == "untested"]


def observed(row: PlacedRow, commit: str, **how: object) -> EvidenceRecorded:
    """Evidence in the row's own lane and scope, for the means that the owner approved for it."""
    fields = {"lane": row.row.needed_lane, "scope": row.row.scope} | how
    evidence = Evidence.model_validate({"row": row.key, "commit": commit} | fields)
    return EvidenceRecorded(task=row.task, evidence=evidence)


def attest(
    root: Root, row: PlacedRow, commit: str, *, passed: bool, lane: Lane, scope: Scope, note: str
) -> Events:
    """The owner's word on a row that the daemon cannot prove."""
    if row.means != "outside":
        only = {"check": "the daemon's own run of its check", "review": "an approving review"}
        raise Refusal(
            "wrong-source",
            f"row {row.key} passes only by {only.get(row.means, 'a waiver')}; "
            f"to go on without it, `agentflowctl waive {row.key}`",
        )
    if passed and (weaker := weakness(row.row, lane, scope)):
        raise Refusal("weak-evidence", weaker)
    if not note.strip():
        raise Refusal("empty-evidence", "say what was seen, or where it can be looked up")
    task = root.tasks.get(row.task or "")
    if passed and task and task.result != "passed" and not is_closed(task.stage):
        raise Refusal("too-early", f"task {row.task} has not landed: there is nothing to see yet")
    if not task and commit != root.tip:
        raise Refusal(
            "other-commit", f"row {row.key} is about the tip of {root.branch}, now {root.tip}"
        )
    yield observed(row, commit, seen_by="owner", passed=passed, lane=lane, scope=scope, note=note)
    yield from requests.close_topics(root, f"row:{row.key}")
    if not is_proven(root, row):
        yield from reopen(root)


def waive(root: Root, row: PlacedRow, decision: Decision) -> Events:
    if not (decision.reference.strip() and decision.by.strip()):
        raise Refusal("no-decision", "a waiver needs its approver and a decision reference")
    if is_worker(root, decision.by):
        raise Refusal("self-approval", f"{decision.by} did the work, and cannot approve a waiver")
    yield Waived(task=row.task, row=row.key, decision=decision)
    yield from requests.close_topics(root, f"row:{row.key}")


def is_worker(root: Root, name: str) -> bool:
    workers = {task.actor for task in root.tasks.values()}
    workers |= {task.native.actor for task in root.tasks.values() if task.native}
    for launch in root.launches.values():
        workers |= {launch.id, launch.provider, launch.model or "", launch.session or ""}
    return name.strip().casefold() in {worker.casefold() for worker in workers}


def add_row(root: Root, row: Row) -> Events:
    if any(row.id.lower() == known.row.id.lower() for known in rows.of_root(root)):
        raise Refusal("duplicate-row", f"{root.id} already has a row {row.id}")
    yield RowAdded(row=row)
    yield from reopen(root)
