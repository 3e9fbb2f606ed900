"""The dry run of a launch."""

from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import DecisionRef, Task, command, family

family("handoff", "Look at a launch before it happens.")


@command("handoff preflight", "backoff")
def preflight(
    task: Task,
    package_exception: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="Accept this one oversized package.")
    ] = None,
    decision_ref: DecisionRef = "",
) -> None:
    """Name all that would block a task's launch, and measure its package. Launches nothing."""
    exception = {"package_exception": package_exception, "decision_ref": decision_ref or None}
    calls.get("handoff/preflight", task=task, **exception).finish()
