"""Acceptance rows, waivers, and the completion audit."""

from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import DecisionRef, Reason, command, family

RowId = Annotated[str, typer.Option("--id", help="ROW, or TASK/ROW.")]
OfTask = Annotated[str | None, typer.Option(help="The row's task, if it has one.")]

family("acceptance", "See, add and prove acceptance rows.")


@command("acceptance show")
def show() -> None:
    """List every row with its evidence."""
    calls.get("acceptance").finish()


@command("acceptance create", '--id G2 --text "Deploys" --lane hosted-runtime --whole-chain')
def create(
    row: RowId,
    text: Annotated[str, typer.Option(help="What must be true.")],
    check: Annotated[str | None, typer.Option(help="The command that proves it.")] = None,
    lane: Annotated[str | None, typer.Option(help="The kind of evidence that it needs.")] = None,
    whole_chain: Annotated[bool, typer.Option("--whole-chain", help="From end to end.")] = False,
) -> None:
    """Add a row to the root."""
    scope = "whole-chain" if whole_chain else "component"
    calls.change("acceptance/create", id=row, text=text, check=check, lane=lane, scope=scope)


@command("acceptance set", "--id G2 --status passed --evidence URL --evidence-lane hosted-runtime")
def set_row(
    row: RowId,
    status: Annotated[str, typer.Option(help="passed or failed.")],
    evidence: Annotated[str, typer.Option(help="What you saw, or where it can be seen.")],
    evidence_lane: Annotated[str, typer.Option(help="Where you saw it.")] = "static",
    evidence_scope: Annotated[str, typer.Option(help="component or whole-chain.")] = "component",
    commit: Annotated[str | None, typer.Option(help="Default: the staging tip.")] = None,
    task: OfTask = None,
) -> None:
    """Give your own evidence for a row that the daemon cannot prove."""
    seen = {"evidence": evidence, "evidence_lane": evidence_lane, "evidence_scope": evidence_scope}
    calls.change("acceptance/set", id=row, task=task, status=status, commit=commit, **seen)


@command("waive", 'backoff/A2 --decision-ref "Team call" --reason "No such hardware here"')
def waive(
    row: Annotated[str, typer.Argument(metavar="ROW", help="ROW, or TASK/ROW.")],
    decision_ref: DecisionRef,
    reason: Reason = "",
    task: OfTask = None,
    approved_by: Annotated[str | None, typer.Option(help="Default: your user name.")] = None,
) -> None:
    """Accept a row without its proof, on record."""
    decided = calls.decision(reason, decision_ref, approved_by)
    calls.change("waive", id=row, task=task, **decided)


@command("audit")
def audit() -> None:
    """List what keeps the root from being complete (exit 2), if anything."""
    calls.get("audit").finish()
