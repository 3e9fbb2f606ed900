"""Events of acceptance rows."""

from typing import Annotated

from agentflowd.core.common.base import IN_BLOB
from agentflowd.core.model.events import Event
from agentflowd.core.model.plan import Row
from agentflowd.core.model.records import Contrast, Decision, Evidence, Waiver
from agentflowd.core.model.state import Root


class RowAdded(Event):
    row: Annotated[Row, *IN_BLOB]

    def apply(self, root: Root, at: float) -> None:
        root.added_rows.append(self.row)
        root.note(None, f"The owner added row {self.row.id}: {self.row.text}")
        root.stir()


class EvidenceRecorded(Event):
    task: str | None
    evidence: Evidence

    def apply(self, root: Root, at: float) -> None:
        seen = self.evidence
        by_commit = root.evidence.setdefault(seen.row, {})
        by_commit.pop(seen.commit, None)  # The newest stands last.
        by_commit[seen.commit] = seen
        if seen.seen_by in ("owner", "ci") or (seen.final and not self.task):
            root.note(self.task, str(seen))


class Contrasted(Event):
    row: str
    contrast: Contrast

    def apply(self, root: Root, at: float) -> None:
        root.contrasts[self.row] = self.contrast


class RowsReset(Event):
    """These rows, or the work that they were about, changed: nothing is known of them now."""

    rows: tuple[str, ...]

    def apply(self, root: Root, at: float) -> None:
        for row in self.rows:
            root.evidence.pop(row, None)
            root.contrasts.pop(row, None)
            root.waivers.pop(row, None)


class Waived(Event):
    task: str | None
    row: str
    decision: Decision

    def apply(self, root: Root, at: float) -> None:
        root.waivers[self.row] = Waiver(decision=self.decision, at=at)
        root.note(self.task, f"Row {self.row} waived by {self.decision}.")
        root.stir()
