"""Starting, holding and ending work."""

import os
import threading
from contextlib import suppress
from typing import Annotated

import typer

from agentflowctl import agents, calls, ecosystems, first_policy
from agentflowctl.checkout import POLICY, OwnersCheckout
from agentflowctl.cli import OneTask, Until, Yes, command
from agentflowctl.client import NoDaemon, fail, selection, send
from agentflowctl.commands.approve import Bead, OptionalFile, obtain_approval, plan_from

Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return once it has started.")]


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


def start_and_follow(after: int, *, detach: bool, until: float | None) -> None:
    started = calls.post("start", {"until": until})
    if detach or not started.ok:
        started.finish()
    started.discard()
    if os.isatty(1) and not selection.json:  # Only then is someone there to read the answer.
        threading.Thread(target=_try_late_routes, daemon=True).start()
    calls.follow(after)


@command("do", '"Fix the crash on empty input" --check "pytest -q tests/test_empty.py"')
def do(
    task: Annotated[list[str], typer.Argument(metavar="TASK", help="What to do, in words.")],
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="CMD", help="Passes when it is done. Without one, it is reviewed."),
    ] = None,
    writes: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="What it may change. Without any, it is reviewed."),
    ] = None,
    route: Annotated[str | None, typer.Option(metavar="NAME", help="Default: coding.")] = None,
    yes: Yes = False,
    detach: Detach = False,
) -> None:
    """Run one task, after one confirmation. It needs no `init`, and writes no file."""
    defaults = _detected_policy(OwnersCheckout.selected())
    wish = {"task": " ".join(task), "checks": check, "writes": writes, "route": route}
    plan = calls.fetch("plans/single", wish | {"defaults": defaults})["plan"]
    source = {"plan": plan, "name": "do", "path": os.environ.get("PATH", ""), "defaults": defaults}
    start_and_follow(obtain_approval(source | {"new": True}, yes=yes), detach=detach, until=None)


def _try_late_routes() -> None:
    with suppress(NoDaemon):
        if said := b"".join(send("routes/try", {}, b"{}", json=False).chunks()).strip():
            print(f"{said.decode()}\n", end="", flush=True)


def _detected_policy(checkout: OwnersCheckout) -> str | None:
    """What `init` would write. A repository's own policy means what it leaves out, too."""
    if checkout.has(POLICY):
        return None
    if (provider := first_policy.default_provider()) is None:
        fail(f"No agent is on PATH: install one of {agents.NAMES}.", reason="no-agent")
    return first_policy.policy(ecosystems.detect(checkout), provider, provider)
