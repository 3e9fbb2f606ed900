"""Checking, approving and running plans."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from agentflowctl import calls
from agentflowctl.cli import Yes, command, family
from agentflowctl.client import fail, selection
from agentflowctl.times import Until

PlanFile = Annotated[Path, typer.Argument(metavar="FILE", help="The plan, in TOML.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return once it has started.")]

family("plan", "Check and draft plans.")


def plan_in(file: Path) -> dict[str, Any]:
    return {"plan": calls.read_text(file), "name": str(file), "path": os.environ.get("PATH", "")}


@command("plan check", "plan.toml")
def check(file: PlanFile) -> None:
    """Name every fault of a plan and its policy."""
    calls.change("plans/check", **plan_in(file))


@command("approve", "plan.toml")
def approve(file: PlanFile, yes: Yes = False) -> None:
    """Show what a plan may do, ask, and pin it. A changed plan becomes a revision."""
    obtain_approval(plan_in(file), yes=yes)
    calls.get("status" if selection.json else "status/line").finish()


@command("run", "plan.toml --until 07:00")
def run(file: PlanFile, yes: Yes = False, detach: Detach = False, until: Until = None) -> None:
    """Approve a plan, start it and follow it. Ctrl-C leaves the work running."""
    start_and_follow(obtain_approval(plan_in(file), yes=yes), detach=detach, until=until)


def obtain_approval(source: dict[str, Any], *, yes: bool) -> int:
    """Select the root, and give the sequence number of its last event."""
    shown = calls.data(calls.post("plans/preview", source, as_data=True))
    if not selection.json or not (yes or shown["unchanged"]):
        calls.tell(shown["text"])
    if not (yes or shown["unchanged"] or calls.agrees("\nApprove?")):
        fail("Not approved. To approve without being asked, add --yes.", reason="not-approved")
    consent = source | {"digest": shown["digest"], "by": calls.owner()}
    approved = calls.data(calls.post("approve", consent, as_data=True))
    selection.root = approved["root"]
    if approved["changed"] or approved["cap_to_finish"]:
        calls.tell(f"\n{approved['text']}")
    # A larger cap is a decision of its own, which --yes does not make.
    if (cap := approved["cap_to_finish"]) and not yes and calls.agrees(f"Raise the cap to {cap}?"):
        reason = f"revision {approved['revision']} of the plan"
        revision = {"new_cap": cap, "reason": reason, "by": calls.owner()}
        calls.data(calls.post("budget/revise", revision, as_data=True))
    return int(approved["seq"])


def start_and_follow(after: int, *, detach: bool, until: float | None) -> None:
    started = calls.post("start", {"until": until})
    if detach or not started.ok:
        started.finish()
    started.discard()
    calls.follow(after)
