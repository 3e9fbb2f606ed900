"""A gate's pass is hosted-runtime evidence, for that commit only."""

from agentflowd.core.ci import gate_repair
from agentflowd.core.flow import requests
from agentflowd.core.model import Events, Root, Task
from agentflowd.core.model.events.tasks import TaskAdded
from agentflowd.core.model.field_types import Scope
from agentflowd.core.model.workflow_runs import Observation
from agentflowd.core.proof import evidence, rows
from agentflowd.core.proof.rows import PlacedRow


def prove(root: Root, gate: Task, receipt: Observation) -> Events:
    scope = root.gates[gate.id].ci.scope
    for row in rows.of_task(root, gate):
        if _can_prove(row, scope):
            yield from _record(root, row, scope, [receipt])
    if receipt.commit == root.tip and not _unpassed_on_tip(root):
        yield from _prove_waiting_rows(root)


def prove_final_commit(root: Root) -> Events:
    """Every task is closed. If rows still wait for CI, each gate must have passed on the tip."""
    if not _waiting_rows(root):
        return
    unpassed = _unpassed_on_tip(root)
    if not unpassed:
        yield from _prove_waiting_rows(root)
    # A successor that the owner skipped is not made again for the same commit.
    tried: list[object] = [watch.ci for watch in root.gates.values() if watch.commit == root.tip]
    for gate in unpassed:
        if gate.spec.ci not in tried:
            tried.append(gate.spec.ci)
            spec = gate_repair.successor_of(root, gate)
            yield TaskAdded(task=spec.id, spec=spec)


def _planned_gates(root: Root) -> list[Task]:
    return [root.tasks[spec.id] for spec in root.approval.plan.tasks if spec.ci]


def _unpassed_on_tip(root: Root) -> list[Task]:
    passed = {finding.workflow for seen in _receipts_on_tip(root) for finding in seen.findings}
    gates = _planned_gates(root)
    return [gate for gate in gates if gate.spec.ci and not passed >= set(gate.spec.ci.workflows)]


def _receipts_on_tip(root: Root) -> list[Observation]:
    return [w.receipt for w in root.gates.values() if w.receipt and w.commit == root.tip]


def _waiting_rows(root: Root) -> list[PlacedRow]:
    """A row does not say which workflow proves it, so it takes all of the plan's gates."""
    gates = _planned_gates(root)
    if not gates or any(gate.disposition in ("skipped", "rejected") for gate in gates):
        return []
    scope = _scope(root)
    return [
        row
        for row in rows.required(root)
        if row.hosted
        and _can_prove(row, scope)
        and evidence.standing(root, row) == "untested"
        and (not row.task or _has_landed(root.tasks[row.task]))
    ]


def _prove_waiting_rows(root: Root) -> Events:
    for row in _waiting_rows(root):
        yield from _record(root, row, _scope(root), _receipts_on_tip(root))


def _has_landed(task: Task) -> bool:
    return task.result == "passed" and not task.spec.ci


def _scope(root: Root) -> Scope:
    scopes = (gate.spec.ci.scope for gate in _planned_gates(root) if gate.spec.ci)
    return "whole-chain" if "whole-chain" in scopes else "component"


def _can_prove(row: PlacedRow, scope: Scope) -> bool:
    return row.means == "outside" and not evidence.weakness(row.row, "hosted-runtime", scope)


def _record(root: Root, row: PlacedRow, scope: Scope, receipts: list[Observation]) -> Events:
    note = " ".join(dict.fromkeys(run.url for seen in receipts for run in seen.runs))
    how = {"seen_by": "ci", "lane": "hosted-runtime", "scope": scope, "note": note}
    yield evidence.observed(row, receipts[0].commit, **how)
    yield from requests.close_topics(root, f"row:{row.key}")
