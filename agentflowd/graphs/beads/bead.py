"""A row of `bd list`, what its edges mean, and what an approval pins of a root."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from agentflowd.core.common import Value, digest

_BLOCKING = ("blocks", "conditional-blocks")
_BOOKKEEPING = ("event", "message", "agent", "rig", "role")


class BdReply(BaseModel):
    """bd leaves empty fields out, and adds new ones from release to release."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Edge(BdReply):
    depends_on_id: str
    type: str


class Bead(BdReply):
    id: str
    title: str
    status: str
    issue_type: str = "task"
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    priority: int = 2
    assignee: str = ""
    close_reason: str = ""
    ephemeral: bool = False
    created_at: datetime
    defer_until: datetime | None = None
    labels: tuple[str, ...] = ()
    dependencies: tuple[Edge, ...] = ()
    metadata: Any = None

    @property
    def closed(self) -> bool:
        return self.status == "closed"

    @property
    def settings(self) -> Any:
        return self.metadata.get("agentflow") if isinstance(self.metadata, dict) else None

    @property
    def is_gate(self) -> bool:
        """A wait that Beads settles. One with settings is a task, such as a CI gate of ours."""
        return self.issue_type == "gate" and not self.settings

    @property
    def is_work(self) -> bool:
        return not (self.is_gate or self.ephemeral or self.issue_type in _BOOKKEEPING)

    @property
    def parents(self) -> list[str]:
        return self.targets("parent-child")

    def targets(self, *types: str) -> list[str]:
        return sorted(edge.depends_on_id for edge in self.dependencies if edge.type in types)


def meaning(bead: Bead, approved: Collection[str]) -> str:
    """A digest of what approval pins. An edge out of the approved beads can only hold work back."""
    edges = sorted(
        (edge.type, edge.depends_on_id)
        for edge in bead.dependencies
        if edge.type in (*_BLOCKING, "waits-for", "parent-child") and edge.depends_on_id in approved
    )
    text = (bead.title, bead.description, bead.design, bead.acceptance_criteria)
    return digest(json.dumps([text, bead.settings, edges], sort_keys=True))


class Beads(dict[str, Bead]):
    """Some beads, by their exact ids."""

    def __init__(self, rows: Iterable[Bead]) -> None:
        super().__init__({bead.id: bead for bead in rows})
        self.children: dict[str, list[Bead]] = defaultdict(list)
        for bead in self.values():
            for parent in bead.parents:
                self.children[parent].append(bead)

    def below(self, root: str) -> dict[str, str]:
        """Everything under a bead, each with the parent that leads there. Parents come first."""
        found: dict[str, str] = {}
        frontier = [root]
        for parent in frontier:
            for child in self.children[parent]:
                if child.id != root and child.id not in found:
                    found[child.id] = parent
                    frontier.append(child.id)
        return found

    def lineage(self, name: str) -> list[Bead]:
        """A bead and its ancestors, as far as they are here."""
        names = [name]
        for member in names:
            if member in self:
                names += [parent for parent in self[member].parents if parent not in names]
        return [self[member] for member in names if member in self]

    def blockers(self, bead: Bead) -> list[str]:
        """What must be closed before this bead, or anything under it, is ready."""
        awaited = [child.id for name in bead.targets("waits-for") for child in self.children[name]]
        return [name for name in bead.targets(*_BLOCKING) + awaited if name != bead.id]

    def blocks(self, name: str) -> bool:
        """A blocker that cannot be found is not known to be closed."""
        return name not in self or self[name].status not in ("closed", "pinned")

    def open_blockers(self, name: str) -> list[str]:
        """From the edges, since bd's own flag for this can go stale."""
        blockers = (blocker for bead in self.lineage(name) for blocker in self.blockers(bead))
        return list(filter(self.blocks, dict.fromkeys(blockers)))


class Source(Value):
    """What an approval pins of a root. Stored, as JSON, in `Approval.source`."""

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
