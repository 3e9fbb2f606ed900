"""Seeing and revising the launch cap."""

from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import DecisionRef, Reason, command, family

family("budget", "See and revise the launch cap.")


@command("budget status")
def budget_status() -> None:
    """Launches, concurrency, open tasks, the serial path, waits, and whether the cap will last."""
    calls.get("budget").finish()


@command("budget freeze")
def budget_freeze() -> None:
    """Show the cap that approval froze."""
    calls.get("budget").finish()


@command("budget revise", '--new-cap 32 --reason "Two tasks were added"')
def budget_revise(
    new_cap: Annotated[int, typer.Option(help="Launches in all.")],
    reason: Reason = "",
    decision_ref: DecisionRef = "",
) -> None:
    """Append a new cap. The earlier ones stay on record."""
    decided = calls.decision(reason, decision_ref)
    calls.change("budget/revise", new_cap=new_cap, **decided)


@command("budget approach", '--approach polling --outcome decision --reason "The API is mended"')
def budget_approach(
    approach: Annotated[str, typer.Option("--approach", "--task", help="An approach, or a task.")],
    outcome: Annotated[str, typer.Option(help="failure, or decision to allow it again.")],
    reason: Reason = "",
    decision_ref: DecisionRef = "",
) -> None:
    """Record a failure of an approach, or your decision to try it again."""
    decided = calls.decision(reason, decision_ref)
    calls.change("budget/approach", approach=approach, outcome=outcome, **decided)
