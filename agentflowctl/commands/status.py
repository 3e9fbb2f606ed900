"""Where a root stands, and why a task waits."""

from typing import Annotated

import typer

from agentflowctl import calls, client
from agentflowctl.cli import Task, command


@command("status", "--line")
def status(line: Annotated[bool, typer.Option("--line", help="One line.")] = False) -> None:
    """Where the work stands, and what waits for you. Never starts the daemon."""
    client.status(line=line)


@command("why", "backoff")
def why(task: Task) -> None:
    """Say what a task waits for."""
    calls.get("why", task=task).finish()
