"""The native lane, for subagents inside the owner's own chat."""

from pathlib import Path
from typing import Annotated

import typer

from agentflowctl import agents, calls
from agentflowctl.cli import command, family

Task = Annotated[str, typer.Option(metavar="ID", help="The task.")]
Provider = Annotated[str, typer.Option(help=f"One of {agents.NAMES}.")]

family("native", "Let a subagent of your own chat do a task.")


@command("native claim", "--task backoff")
def claim(
    task: Task, actor: Annotated[str | None, typer.Option(help="A name for the subagent.")] = None
) -> None:
    """Claim a ready task, and print a token that is good for this claim alone."""
    calls.change("native/claim", task=task, actor=actor)


@command("native approve", "--task backoff --provider codex --base SHA --approval-ref chat-12")
def approve(
    task: Task,
    provider: Provider,
    base: Annotated[str, typer.Option(help="The staging commit that the work starts from.")],
    approval_ref: Annotated[
        str, typer.Option("--approval-ref", "--decision-ref", help="Where it was decided.")
    ],
    approved_by: Annotated[str | None, typer.Option(help="Default: your user name.")] = None,
) -> None:
    """Approve a claim, and print the subagent's assignment with the result to fill in."""
    decided = {"decision_ref": approval_ref, "by": approved_by or calls.owner()}
    calls.change("native/approve", task=task, provider=provider, base=base, **decided)


@command("native observe", "--task backoff --provider codex --session-id ID --state present")
def observe(
    task: Task,
    provider: Provider,
    session_id: Annotated[str, typer.Option(help="The subagent's session.")],
    state: Annotated[str, typer.Option(help="present, absent or unobservable.")],
    observer: Annotated[str | None, typer.Option(help="Default: your user name.")] = None,
    exact_query: Annotated[
        bool,
        typer.Option("--exact-query", help="You asked for this very session; absent needs that."),
    ] = False,
    generation: Annotated[int | None, typer.Option(help="Refuse unless it is this claim.")] = None,
) -> None:
    """Record what you saw of the subagent's session."""
    seen = {"state": state, "observer": observer or calls.owner(), "exact_query": exact_query}
    which = {"task": task, "provider": provider, "session_id": session_id}
    calls.change("native/observe", generation=generation, **which, **seen)


@command("native accept", "--task backoff --result result.json")
def accept(
    task: Task, result: Annotated[Path, typer.Option(metavar="FILE", help="The filled-in result.")]
) -> None:
    """Run the checks on the reported head, and land it. A replay changes nothing."""
    calls.change("native/accept", task=task, result=calls.read_text(result))
