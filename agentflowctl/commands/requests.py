"""`requests`, and the commands that answer them."""

from typing import Annotated

import typer

from agentflowctl import calls
from agentflowctl.cli import DecisionRef, OneTask, Reason, Task, command

Note = Annotated[str, typer.Option(help="Guidance that reaches the worker.")]


@command("answer", 'R1 "Use the v2 endpoint"')
def answer(
    request: Annotated[str, typer.Argument(metavar="ID", help="A request's id.")],
    text: Annotated[list[str], typer.Argument(metavar="TEXT")],
) -> None:
    """Answer a request."""
    calls.change("answer", id=request, text=" ".join(text), by=calls.owner())


@command("retry", 'backoff --note "Mock the clock" --allow src/clock.py')
def retry(
    task: Task,
    note: Note = "",
    allow: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Also let it change this.")
    ] = None,
) -> None:
    """Give a task to its writer again, with its earlier work in place."""
    calls.change("retry", task=task, note=note, allow=allow, by=calls.owner())


@command("recheck")
def recheck(task: OneTask = None) -> None:
    """Look again, after mending something outside. No writer is relaunched for it."""
    calls.change("recheck", task=task)


@command("skip", 'docs --reason "Moved to the next release"')
def skip(
    task: Task,
    reason: Reason,
    decision_ref: DecisionRef = "",
    with_dependants: Annotated[
        bool, typer.Option("--with-dependants", help="Else they run without its work.")
    ] = False,
) -> None:
    """Close a task without its work."""
    decided = calls.decision(reason, decision_ref)
    calls.change("skip", task=task, with_dependants=with_dependants, **decided)


@command("reject", 'backoff --redo --note "No new dependency"')
def reject(
    task: Task,
    redo: Annotated[bool, typer.Option("--redo", help="Have it done again.")] = False,
    note: Annotated[str, typer.Option("--note", "--reason", help="Why; a redo is told.")] = "",
    with_dependants: Annotated[
        bool, typer.Option("--with-dependants", help="Also what landed on top of it.")
    ] = False,
) -> None:
    """Take a landed task back out of the staging branch."""
    why = {"reason": note, "by": calls.owner()}
    calls.change("reject", task=task, redo=redo, with_dependants=with_dependants, **why)


@command("requests")
def requests() -> None:
    """List the open questions, each with the commands that answer it."""
    calls.get("requests").finish()
