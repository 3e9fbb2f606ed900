"""Showing a plan, asking, and pinning it."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from agentflowctl import calls
from agentflowctl.cli import Yes, command
from agentflowctl.client import fail, selection

OptionalFile = Annotated[Path | None, typer.Argument(metavar="FILE", help="The plan, in TOML.")]
Bead = Annotated[
    str | None, typer.Option("--beads", metavar="ID", help="A Beads root, not a file.")
]


def plan_in(file: Path) -> dict[str, Any]:
    return {"plan": calls.read_text(file), "name": str(file), "path": os.environ.get("PATH", "")}


def plan_from(file: Path | None, bead: str | None) -> dict[str, Any]:
    if bool(file) == bool(bead):
        fail("Give either a plan file or --beads ID.", reason="bad-usage")
    if file:
        return plan_in(file)
    return {"bead": bead, "path": os.environ.get("PATH", ""), "beads_dir": beads_dir()}


def beads_dir() -> str | None:
    return os.path.abspath(named) if (named := os.environ.get("BEADS_DIR")) else None


@command("approve", "plan.toml")
def approve(file: OptionalFile = None, bead: Bead = None, yes: Yes = False) -> None:
    """Show what a plan may do, ask, and pin it. A changed plan becomes a revision."""
    obtain_approval(plan_from(file, bead), yes=yes)
    calls.get("status" if selection.json else "status/line").finish()


def obtain_approval(source: dict[str, Any], *, yes: bool) -> int:
    """Select the root, and give the sequence number of its last event."""
    preview, approve = (
        ("beads/preview", "beads/approve") if "bead" in source else ("plans/preview", "approve")
    )
    shown = calls.fetch(preview, source)
    if not selection.json or not (yes or shown["unchanged"]):
        calls.tell(shown["text"])
    if not (yes or shown["unchanged"] or calls.agrees("\nApprove?")):
        fail("Not approved. To approve without being asked, add --yes.", reason="not-approved")
    consent = source | {"digest": shown["digest"], "by": calls.owner()}
    approved = calls.fetch(approve, consent)
    selection.root = approved["root"]
    if approved["changed"] or approved["cap_to_finish"]:
        calls.tell(f"\n{approved['text']}")
    # A larger cap is a decision of its own, which --yes does not make.
    if (cap := approved["cap_to_finish"]) and not yes and calls.agrees(f"Raise the cap to {cap}?"):
        reason = f"revision {approved['revision']} of the plan"
        revision = {"new_cap": cap, "reason": reason, "by": calls.owner()}
        calls.fetch("budget/revise", revision)
    return int(approved["seq"])
