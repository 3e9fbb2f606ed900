"""The completion audit, and the acceptance rows."""

from collections.abc import Iterable

from pydantic import BaseModel

from agentflowd.core.common import counted, one_line, some
from agentflowd.core.model import Root
from agentflowd.core.model.facts import Node
from agentflowd.core.model.field_types import Lane, Scope
from agentflowd.core.model.records import Contrast, Evidence, Waiver
from agentflowd.core.proof import audit, evidence, words
from agentflowd.core.proof.evidence import Standing
from agentflowd.core.proof.words import Word
from agentflowd.ports import Unavailable
from agentflowd.supervisor.operations.acceptance import fresh_listing
from agentflowd.supervisor.root import Supervisor
from agentflowd.views.base import NOT_PROVEN, View, table


class AuditView(audit.Audit, View):
    proof: dict[Word, int]  # How many rows each word describes.

    def lines(self) -> Iterable[str]:
        yield f"Completion audit: {self.status}"
        cells = [
            (t.id, t.result or "-", t.proof or "-", t.disposition or "-", t.why or "no")
            for t in self.tasks
        ]
        yield from table([("task", "result", "proof", "disposition", "blocks"), *cells])
        if self.proof:
            yield f"Rows: {words.summary(self.proof)}"
        if strangers := set(self.blocking) - {task.id for task in self.tasks}:
            yield f"In the graph, but not as approved: {some(sorted(strangers))}"
        if self.unproven_rows:
            yield f"Rows yet to be settled for the final commit: {some(self.unproven_rows, 30)}"


async def audit_now(supervisor: Supervisor, *, graph_answers: bool) -> AuditView:
    """From a listing of its own: the graph may have changed since the root came to rest."""
    listing = None
    if graph_answers:
        try:
            listing = await fresh_listing(supervisor)
        except Unavailable:
            graph_answers = False
    return audit_view(supervisor.root, graph_answers=graph_answers, listing=listing)


def audit_view(root: Root, *, graph_answers: bool, listing: list[Node] | None = None) -> AuditView:
    found = audit.audit(root, graph_answers=graph_answers, listing=listing)
    status = 0 if found.status == "complete" else NOT_PROVEN
    return AuditView(**dict(found), proof=words.tally(root), exit_status=status)


class RowView(BaseModel):
    key: str
    task: str | None
    id: str
    text: str
    check: str | None
    lane: Lane
    scope: Scope
    status: Standing
    proven: bool  # It does not hold up completion. `proof` says how far it can be believed.
    proof: Word
    without_the_work: Contrast | None
    evidence: Evidence | None
    waiver: Waiver | None

    @property
    def count(self) -> str:
        if not (self.evidence and (tests := self.evidence.tests)):
            return "tests were not counted"
        others = (f", {number} {how}" for how, number in tests if number and how != "passed")
        return f"{counted(tests.passed, 'test')} passed{''.join(others)}"

    @property
    def grounds(self) -> str:
        if self.waiver:
            return f"by {self.waiver.decision}"
        if seen := self.evidence:
            count = f", {self.count}" if seen.tests else ""
            return f"{seen.seen_by} on {seen.commit[:12]}{count}" + (", flaky" * seen.flaky)
        return "-"


class Acceptance(View):
    rows: list[RowView]

    def lines(self) -> Iterable[str]:
        cells = [
            (r.key, r.proof, f"{r.lane}, {r.scope}", r.grounds, one_line(r.text)) for r in self.rows
        ]
        return table([("row", "status", "needs", "seen", "text"), *cells], "")


def acceptance(root: Root) -> Acceptance:
    return Acceptance(
        rows=[
            RowView(
                key=placed.key,
                task=placed.task,
                id=placed.row.id,
                text=placed.row.text,
                check=placed.row.check,
                lane=placed.row.needed_lane,
                scope=placed.row.scope,
                status=evidence.standing(root, placed),
                proven=evidence.is_proven(root, placed),
                proof=word,
                without_the_work=root.contrasts.get(placed.key),
                evidence=evidence.latest(root, placed),
                waiver=root.waivers.get(placed.key),
            )
            for placed, word in words.of_rows(root)
        ]
    )
