"""`logs`, `events` and `diff`."""

import json
from typing import Annotated

import typer

from agentflowctl import calls, client
from agentflowctl.cli import Task, command

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Keep printing as more comes.")]


@command("logs", "backoff -f")
def logs(
    task: Task,
    follow: Follow = False,
    launch: Annotated[str | None, typer.Option(help="Only this launch, such as L3.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The agent's own events.")] = False,
) -> None:
    """Print what a task's workers wrote."""
    if follow:
        calls.follow_log(task=task, launch=launch, raw=raw)
    calls.get("logs", task=task, launch=launch, raw=raw).finish()


@command("events", "--follow")
def events(
    follow: Follow = False,
    after: Annotated[int, typer.Option(min=0, help="Begin after this sequence number.")] = 0,
) -> None:
    """Print the root's journal."""
    for event in calls.events(after, str(follow).lower()):
        as_text = f"{event['seq']:>5} {event['text']}"
        print(json.dumps(event) if client.selection.json else as_text, flush=follow)


@command("diff", "backoff")
def diff(task: Task) -> None:
    """Print a task's latest work, landed or not."""
    calls.get("diff", task=task).finish()
