"""Syncing, landing and retiring roots."""

import json
from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import Yes, command
from agentflowctl.client import Finished, fail, selection

Onto = Annotated[
    str | None,
    typer.Option(metavar="BRANCH", help="Default: the branch that was current at approval."),
]


@command("sync")
def sync(onto: Onto = None) -> None:
    """Replay the staged work on your branch as it is now, and check again."""
    calls.change("sync", onto=onto)


@command("land", "--squash")
def land(
    partial: Annotated[
        bool, typer.Option("--partial", help="Land what is proven of an unfinished root.")
    ] = False,
    squash: Annotated[bool, typer.Option("--squash", help="Make one commit of it all.")] = False,
    onto: Onto = None,
    pr: Annotated[
        bool, typer.Option("--pr", help="Push, and open or ready the pull request instead.")
    ] = False,
    merge: Annotated[
        bool, typer.Option("--merge", help="With --pr: also merge it, at the proven commit.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Put the finished work on your branch. Asks first if an agent resolved a conflict."""
    if merge and not pr:
        fail("--merge merges the pull request: add --pr")
    if squash and pr and not merge:
        fail("a pull request is squashed when it is merged: add --merge")
    accept: list[str] = []
    order = {"partial": partial, "squash": squash, "onto": onto, "merge": merge or None}
    while True:
        reply = calls.post("land/pr" if pr else "land", {**order, "accept": accept}, as_data=True)
        found = calls.data(reply)
        if resolutions := found["resolutions"]:
            calls.tell(found["shown"])
        if not (resolutions and (yes or calls.agrees("Land it with what the agent did?"))):
            print(json.dumps(found) if selection.json else found["text"])
            raise Finished(reply.exit_status)
        accept += (each["commit"] for each in resolutions)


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
        if yes or (not dry_run and calls.agrees(_question(name, work)))
    ]
    calls.change("clean", dry_run=dry_run, drop=drop)


def _question(root: str, work: list[str]) -> str:
    return "".join((f"{root} has:\n", *(f"  {each}\n" for each in work), "Drop that for good?"))
