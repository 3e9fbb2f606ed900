"""Starting, holding and ending work."""

from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import OneTask, command
from agentflowctl.times import Until


@command("start", "--once")
def start(
    once: Annotated[bool, typer.Option("--once", help="Claim one task, then pause.")] = False,
    until: Until = None,
) -> None:
    """Start an approved plan, and the daemon if need be."""
    calls.change("start", once=once, until=until)


@command("wait", "--timeout 600")
def wait(
    timeout: Annotated[float | None, typer.Option(metavar="S", min=0, help="Give up then.")] = None,
) -> None:
    """Wait until the goal is complete (exit 0), or the root needs you (exit 2)."""
    calls.wait(timeout)


@command("pause")
def pause() -> None:
    """Start nothing new. What is running finishes, and lands unless it needs a review."""
    calls.change("pause")


@command("resume")
def resume() -> None:
    """Go on after a pause or a cancel."""
    calls.change("start")


@command("cancel", "backoff")
def cancel(task: OneTask = None) -> None:
    """End the workers of the root, or of one task. Their work is kept."""
    calls.change("cancel", task=task)


@command("takeover", "-w retry-fix")
def takeover() -> None:
    """Become the controller of a root whose resume proof is lost, or whose state has moved."""
    calls.change("takeover")
