"""Routes for acceptance rows, waivers and the dry run of a launch."""

from typing import Literal

from agentflowd.api.replies import Body, Chosen, Decided, Routes
from agentflowd.core import evidence, package, rows
from agentflowd.core.fields import Lane, Scope, Text
from agentflowd.core.plan import Row
from agentflowd.supervisor.operations.attest import row_and_commit
from agentflowd.supervisor.operations.rehearse import rehearse
from agentflowd.views.base import NOT_PROVEN
from agentflowd.views.outcome import Outcome, outcome
from agentflowd.views.proof import DryRun

router = Routes()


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


class Waiver(Decided):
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
async def waive(chosen: Chosen, body: Waiver) -> Outcome:
    row = rows.find(chosen.root, body.id, body.task)
    await chosen.command(lambda root: evidence.waive(root, row, body.decision))
    return outcome(chosen, f"Row {row.key} is waived.")


@router.reads("/handoff/preflight")
async def preflight(
    chosen: Chosen, task: str, package_exception: str | None = None, decision_ref: str | None = None
) -> DryRun:
    found = await rehearse(chosen, task)
    status = package.status(found.package, package_exception, decision_ref)
    blockers = found.blockers + package.faults(found.package, package_exception)
    return DryRun(
        ok=not blockers,
        blockers=blockers,
        package=found.package,
        package_status=status,
        decision_ref=decision_ref,
        snapshot=found.snapshot,
        handoff=found.grant.handoff,
        exit_status=NOT_PROVEN if blockers else 0,
    )
