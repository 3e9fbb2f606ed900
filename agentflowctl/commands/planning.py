"""Checking, approving and running plans."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from agentflowctl import calls
from agentflowctl.cli import Yes, command, family
from agentflowctl.client import NoDaemon, fail, selection, send
from agentflowctl.spinner import spinner
from agentflowctl.times import Until

PlanFile = Annotated[Path, typer.Argument(metavar="FILE", help="The plan, in TOML.")]
OptionalFile = Annotated[Path | None, typer.Argument(metavar="FILE", help="The plan, in TOML.")]
Bead = Annotated[
    str | None, typer.Option("--beads", metavar="ID", help="A Beads root, not a file.")
]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return once it has started.")]
TryFor = Annotated[
    float,
    typer.Option(metavar="S", min=0, help="Seconds for trying the checks on the base; 0: none."),
]
TRY_SECONDS = 60

family("plan", "Check and draft plans.")


def plan_in(file: Path) -> dict[str, Any]:
    return {"plan": calls.read_text(file), "name": str(file), "path": os.environ.get("PATH", "")}


def plan_from(file: Path | None, bead: str | None) -> dict[str, Any]:
    if bool(file) == bool(bead):
        fail("Give either a plan file or --beads ID.", reason="bad-usage")
    if file:
        return plan_in(file)
    return {"bead": bead, "path": os.environ.get("PATH", ""), "beads_dir": _beads_dir()}


def _beads_dir() -> str | None:
    return os.path.abspath(named) if (named := os.environ.get("BEADS_DIR")) else None


@command("plan check", "plan.toml")
def check(file: PlanFile, try_for: TryFor = TRY_SECONDS) -> None:
    """Name every fault of a plan and its policy, draw its graph, and try its checks, confined."""
    with spinner("Trying the checks on the base"):
        reply = calls.post("plans/check", plan_in(file) | {"try_for": try_for})
    reply.finish()


@command("plan to-beads", "plan.toml")
def to_beads(file: PlanFile) -> None:
    """Write a plan into Beads as a new root."""
    calls.change("beads/write", **plan_in(file), beads_dir=_beads_dir())


@command("approve", "plan.toml")
def approve(file: OptionalFile = None, bead: Bead = None, yes: Yes = False) -> None:
    """Show what a plan may do, ask, and pin it. A changed plan becomes a revision."""
    obtain_approval(plan_from(file, bead), yes=yes)
    calls.get("status" if selection.json else "status/line").finish()


@command("run", "plan.toml --until 07:00")
def run(
    file: OptionalFile = None,
    bead: Bead = None,
    yes: Yes = False,
    detach: Detach = False,
    until: Until = None,
) -> None:
    """Approve a plan, start it and follow it. Ctrl-C leaves the work running."""
    start_and_follow(obtain_approval(plan_from(file, bead), yes=yes), detach=detach, until=until)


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


def start_and_follow(after: int, *, detach: bool, until: float | None) -> None:
    started = calls.post("start", {"until": until})
    if detach or not started.ok:
        started.finish()
    started.discard()
    if os.isatty(1) and not selection.json:  # Only then is someone there to read the answer.
        threading.Thread(target=_try_late_routes, daemon=True).start()
    calls.follow(after)


def _try_late_routes() -> None:
    with suppress(NoDaemon):
        if said := b"".join(send("routes/try", {}, b"{}", json=False).chunks()).strip():
            print(f"{said.decode()}\n", end="", flush=True)
