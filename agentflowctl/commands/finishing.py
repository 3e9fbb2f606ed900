"""Syncing, landing and retiring roots."""

from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import Yes, command
from agentflowctl.client import fail


@command("sync")
def sync() -> None:
    """Merge your branch's new commits into staging, and check again."""
    calls.change("sync")


@command("land", "--partial")
def land(
    partial: Annotated[
        bool, typer.Option("--partial", help="Land what is proven of an unfinished root.")
    ] = False,
    pr: Annotated[
        bool, typer.Option("--pr", help="Push, and open or ready the pull request instead.")
    ] = False,
    merge: Annotated[
        bool, typer.Option("--merge", help="With --pr: also merge it, at the proven commit.")
    ] = False,
) -> None:
    """Put the proven work on the branch that was current at approval."""
    if merge and not pr:
        fail("--merge merges the pull request: add --pr")
    if pr:
        calls.change("land/pr", partial=partial, merge=merge)
    calls.change("land", partial=partial)


@command("clean", "--dry-run")
def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Yes = False,
) -> None:
    """Retire landed and cancelled roots. Asks before dropping work that never landed."""
    kept = calls.fetch("clean", {"dry_run": True})["kept"]
    drop = [
        name
        for name, work in kept.items()
        if yes or (not dry_run and calls.agrees(f"{name}: drop {', '.join(work)} for good?"))
    ]
    calls.change("clean", dry_run=dry_run, drop=drop)
