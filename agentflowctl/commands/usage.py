"""Rotation and usage."""

import json
from pathlib import Path
from typing import Annotated

import typer

from agentflowctl import agents, calls
from agentflowctl.cli import command, family
from agentflowctl.client import selection

Threshold = Annotated[int | None, typer.Option(metavar="N", help="Stored until you give another.")]

family("usage", "Record and compare what roots used.")


@command("rotate", "--output handoff.json")
def rotate(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: print it.")
    ] = None,
    rotate_after_tasks: Threshold = None,
    rotate_after_phases: Threshold = None,
) -> None:
    """Write the packet that a fresh chat starts from. The work goes on undisturbed."""
    given = {"rotate_after_tasks": rotate_after_tasks, "rotate_after_phases": rotate_after_phases}
    if not output:
        calls.change("rotate", **given)
    packet = json.dumps(calls.fetch("rotate", given), indent=2)
    calls.write_file(output, f"{packet}\n".encode())
    print(packet if selection.json else f"Wrote {output}.")


@command("usage record", "copilot --source dashboard --allowance-credits 30 --actual-credits 42.5")
def record(
    provider: Annotated[
        str, typer.Argument(metavar="PROVIDER", help=f"{agents.NAMES} or command.")
    ],
    source: Annotated[
        str, typer.Option(help="dashboard, usage-command, invoice, config, list-price or estimate.")
    ],
    allowance_credits: Annotated[float | None, typer.Option(help="What it may use.")] = None,
    actual_credits: Annotated[
        float | None, typer.Option(help="What the provider says: from the first three sources.")
    ] = None,
    estimated_credits: Annotated[float | None, typer.Option(help="Anyone else's figure.")] = None,
) -> None:
    """Record a provider's totals for this root."""
    given = {"allowance": allowance_credits, "actual": actual_credits}
    calls.change(
        "usage/record", provider=provider, source=source, estimated=estimated_credits, **given
    )


@command("usage show")
def show() -> None:
    """Compare the repository's roots: sessions, repeats, results, time and usage."""
    calls.get("usage").finish()


@command("usage optimize", "--codeburn optimize.json --codeburn sessions.json")
def optimize(
    codeburn: Annotated[
        list[Path],
        typer.Option(metavar="FILE", help="JSON from codeburn optimize, sessions or export."),
    ],
) -> None:
    """Set CodeBurn's findings beside the evidence of what each session delivered."""
    calls.change("usage/optimize", reports={str(file): calls.read_text(file) for file in codeburn})
