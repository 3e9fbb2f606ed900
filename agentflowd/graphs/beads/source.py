"""What an approval pins of a Beads root."""

from functools import cached_property
from pathlib import Path

from agentflowd.core.common import Value
from agentflowd.graphs.beads.bead import Bead, meaning


class Source(Value):
    """Stored, as JSON, in `Approval.source`."""

    workspace: Path
    root: str
    beads: dict[str, str]  # By task.
    meanings: dict[str, str]  # By bead, the root included.

    @cached_property
    def tasks(self) -> dict[str, str]:
        return {bead: task for task, bead in self.beads.items()}

    def changed(self, bead: Bead) -> bool:
        approved = self.meanings.get(bead.id)
        return approved is not None and approved != meaning(bead, self.meanings)


def moved_source(stored: str, old: str, new: str) -> str:
    """A workspace inside a checkout moves with it."""
    source = Source.model_validate_json(stored)
    if not source.workspace.is_relative_to(old):
        return stored
    workspace = new / source.workspace.relative_to(old)
    return source.model_copy(update={"workspace": workspace}).model_dump_json()
