"""Reads a Beads root as a plan."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentflowd.core.common import Refusal
from agentflowd.graphs.beads.bead import Bead, Beads, Source, meaning

USUAL_PRIORITY = 2  # Beads counts from 0, the most urgent, to 4; a plan counts up from 0.
_LARGEST_BEAD = 60_000


@dataclass(frozen=True)
class BeadsReading:
    document: dict[str, Any]  # What a plan file would hold. It has yet to be checked.
    source: Source
    remarks: list[str]  # What the owner should know before approving.


def read_root(
    beads: Beads, name: str, workspace: Path, known: Collection[str] = ()
) -> BeadsReading:
    """`known` are the beads of an earlier approval: they stay in the plan once they are closed."""
    if name not in beads:
        raise Refusal("unknown-bead", f"{workspace} has no bead {name!r}: give its whole id")
    root, parents = beads[name], beads.below(name)
    if root.closed and not known:
        raise Refusal("closed-bead", f"{name} is closed: `bd reopen {name}` if there is more to do")
    work = [beads[bead] for bead in parents if beads[bead].is_work]
    members = _in_order(bead for bead in work if not bead.closed or bead.id in known)
    if not members:
        raise Refusal(
            "empty-root", f"{name} has no open task under it: `bd create --parent {name}` adds one"
        )
    tasks = {bead.id: str(settings(bead).get("id", bead.id)).strip() for bead in members}
    for bead in members:
        if (parent := parents[bead.id]) != name and parent not in tasks:
            raise Refusal(
                "inconsistent-graph",
                f"{bead.id} is under {parent}, which is closed or is no task: `bd reopen {parent}`"
                f", or move it with `bd update {bead.id} --parent {name}`",
            )
    reader = _Reader(beads, parents, tasks)
    approved = {name, *tasks}
    return BeadsReading(
        document={**_goal(root), "task": [reader.task(bead) for bead in members]},
        source=Source(
            workspace=workspace,
            root=name,
            beads={task: bead for bead, task in tasks.items()},
            meanings={bead.id: meaning(bead, approved) for bead in (root, *members)},
        ),
        remarks=[
            *(
                f"{bead.id} was closed without agentflow, so it is left out and nothing proves it."
                for bead in _in_order(work)
                if bead.id not in tasks
            ),
            *(
                f"{bead.id} waits for {blocker}, which agentflow will not close."
                for bead in (root, *members)
                for blocker in beads.blockers(bead)
                if blocker not in tasks and beads.blocks(blocker)
            ),
        ],
    )


def refuse_oversized(beads: Iterable[Bead], version: tuple[int, ...]) -> None:
    if version >= (1, 0, 5):
        return
    for bead in beads:
        if len(bead.model_dump_json().encode()) > _LARGEST_BEAD:
            raise Refusal(
                "invalid-plan",
                f"{bead.id} is too long: before 1.0.5, bd cannot claim a bead of about 64 KB. "
                "Move its text to a file of the repository, or upgrade bd.",
            )


def settings(bead: Bead) -> dict[str, Any]:
    found = bead.settings or {}
    try:
        # `--set-metadata` and `create --graph` store an object as its text.
        return {**(json.loads(found) if isinstance(found, str) else found)}
    except (TypeError, ValueError):
        raise Refusal(
            "invalid-plan", f'{bead.id}: metadata.agentflow must be an object, as {{"check": "…"}}'
        ) from None


def _goal(root: Bead) -> dict[str, Any]:
    return {"id": root.id, "goal": _words(root), **_with_rows(root, "G")}


@dataclass(frozen=True)
class _Reader:
    beads: Beads
    parents: dict[str, str]
    tasks: dict[str, str]  # By bead.

    def task(self, bead: Bead) -> dict[str, Any]:
        own = _with_rows(bead, "A")
        own.pop("position", None)
        if misplaced := own.keys() & {"needs", "parent"}:
            raise Refusal(
                "invalid-plan",
                f"{bead.id}: remove {min(misplaced)!r} from metadata.agentflow. Beads' own links "
                "give it: `bd dep add` and `bd update --parent`",
            )
        grouping = any(child.id in self.tasks for child in self.beads.children[bead.id])
        return {
            "id": bead.id,
            "title": bead.title,
            "prompt": "" if grouping else self._prompt(bead),
            "needs": [self.tasks[name] for name in self.beads.blockers(bead) if name in self.tasks],
            "parent": self.tasks.get(self.parents[bead.id]),
            "priority": USUAL_PRIORITY - bead.priority,
            **own,
        }

    def _prompt(self, bead: Bead) -> str:
        """No worker is launched for a grouping, so its words go to the tasks under it."""
        parts = [_details(bead) or bead.title]
        while (name := self.parents[bead.id]) in self.tasks:
            bead = self.beads[name]
            if _details(bead) and "prompt" not in settings(bead):
                parts.append(f"This is part of: {_words(bead)}")
        return "\n\n".join(parts)


def _with_rows(bead: Bead, letter: str) -> dict[str, Any]:
    """The bead's settings, with a row for its `check` and for acceptance text that no row has."""
    own = settings(bead)
    check, rows = own.pop("check", None), own.get("acceptance", [])
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        return own  # Checking the plan names this fault.
    covered = {line.strip() for row in rows for line in str(row.get("text")).splitlines()}
    lines = bead.acceptance_criteria.splitlines()
    text = "\n".join(line for line in lines if line.strip() not in covered).strip()
    if text or check is not None:
        taken = [row.get("id") for row in rows]
        free = next(f"{letter}{n}" for n in range(1, len(rows) + 2) if f"{letter}{n}" not in taken)
        own["acceptance"] = [*rows, {"id": free, "text": text or bead.title, "check": check}]
    return own


def _details(bead: Bead) -> str:
    design = f"Design:\n{bead.design}" if bead.design else ""
    return f"{bead.description}\n\n{design}".strip()


def _words(bead: Bead) -> str:
    return f"{bead.title}\n\n{_details(bead)}".strip()


def _in_order(beads: Iterable[Bead]) -> list[Bead]:
    """As written or created. bd's own order changes with priorities."""

    def place(bead: Bead) -> tuple[Any, ...]:
        position = settings(bead).get("position")
        numbered = re.sub(r"\d+", lambda number: number[0].zfill(8), bead.id)
        return (position if isinstance(position, int) else float("inf"), bead.created_at, numbered)

    return sorted(beads, key=place)
