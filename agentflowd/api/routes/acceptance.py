"""Routes for acceptance rows, waivers and the completion audit."""

from typing import Literal

from agentflowd.api.replies import Body, Chosen, Decided, router
from agentflowd.core.model import Row
from agentflowd.core.model.field_types import Lane, Scope, Text
from agentflowd.core.proof import evidence, rows
from agentflowd.supervisor.operations.acceptance import row_and_commit
from agentflowd.views import acceptance, status
from agentflowd.views.status import Outcome, outcome


class NewRow(Row, defer_build=False):
    pass


class Attestation(Body):
    id: str
    task: str | None = None
    status: Literal["passed", "failed"]
    evidence: Text
    evidence_lane: Lane = "static"
    evidence_scope: Scope = "component"
    commit: Text | None = None


class WaiverOrder(Decided):
    id: str
    task: str | None = None


@router.changes("/acceptance/create")
async def create_row(chosen: Chosen, body: NewRow) -> Outcome:
    await chosen.command(lambda root: evidence.add_row(root, Row(**dict(body))))
    return outcome(chosen, f"Added row {body.id} to the root.")


@router.changes("/acceptance/set")
async def set_row(chosen: Chosen, body: Attestation) -> Outcome:
    row, commit = await row_and_commit(chosen, body.id, body.task, body.commit)
    await chosen.command(
        lambda root: evidence.attest(
            root,
            row,
            commit,
            passed=body.status == "passed",
            lane=body.evidence_lane,
            scope=body.evidence_scope,
            note=body.evidence,
        )
    )
    return outcome(chosen, f"Row {row.key} {body.status} on {commit[:12]}.")


@router.changes("/waive")
async def waive(chosen: Chosen, body: WaiverOrder) -> Outcome:
    row = rows.find(chosen.root, body.id, body.task)
    await chosen.command(lambda root: evidence.waive(root, row, body.decision))
    return outcome(chosen, f"Row {row.key} is waived.")


@router.reads("/acceptance")
async def read_acceptance(chosen: Chosen) -> acceptance.Acceptance:
    return acceptance.acceptance(chosen.root)


@router.reads("/audit")
async def read_audit(chosen: Chosen) -> acceptance.AuditView:
    found = await acceptance.audit_now(chosen, graph_answers=status.graph_answers(chosen))
    await chosen.flushed()
    return found
