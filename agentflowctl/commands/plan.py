"""Checking a plan, drafting one, and writing one into Beads."""

import difflib
import itertools
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from agentflowctl import calls
from agentflowctl.cli import command, family
from agentflowctl.client import Finished, NoDaemon, fail, selection
from agentflowctl.commands.approve import beads_dir, plan_in

PlanFile = Annotated[Path, typer.Argument(metavar="FILE", help="The plan, in TOML.")]
TryFor = Annotated[
    float,
    typer.Option(metavar="S", min=0, help="Seconds for trying the checks on the base; 0: none."),
]
TRY_SECONDS = 60

family("plan", "Check and draft plans.")


@command("plan check", "plan.toml")
def check(file: PlanFile, try_for: TryFor = TRY_SECONDS) -> None:
    """Name every fault of a plan and its policy, draw its graph, and try its checks, confined."""
    with _spinner("Trying the checks on the base"):
        reply = calls.post("plans/check", plan_in(file) | {"try_for": try_for})
    reply.finish()


@command("plan to-beads", "plan.toml")
def to_beads(file: PlanFile) -> None:
    """Write a plan into Beads as a new root."""
    calls.change("beads/write", **plan_in(file), beads_dir=beads_dir())


@command("plan draft", '"Retry idempotent requests" -o retry.toml')
def draft(
    goal: Annotated[
        list[str], typer.Argument(metavar="GOAL", help="In words. With --revise, what to change.")
    ],
    revise: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rework this plan, running or not.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: plan.toml, or the revised."),
    ] = None,
    route: Annotated[str, typer.Option(metavar="NAME", help="The route that drafts.")] = "coding",
    try_for: TryFor = TRY_SECONDS,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Use the policy's sandbox settings, even `off`.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Replace the file unasked.")] = False,
) -> None:
    """Have a read-only agent study the repository and write a plan. Approves nothing."""
    if not "".join(goal).strip():
        fail('The goal is empty: write `plan draft "GOAL"`.', reason="bad-usage")
    earlier = calls.read_text(revise) if revise else None
    target = output or revise or Path("plan.toml")
    if target.is_dir() or not os.access(target.absolute().parent, os.W_OK):
        fail(f"Cannot write {target}: name a file in a folder that you can write to, with -o.")
    seen = _stamp(target)
    asked = {"goal": " ".join(goal), "revise": earlier, "route": route, "unconfined": unconfined}
    drafted = _commission(asked | {"path": os.environ.get("PATH", ""), "try_for": try_for})
    calls.tell(drafted["text"])
    saved, sound = None, not drafted["faults"]
    plan = drafted["plan"]
    if earlier is not None and target == revise and plan and plan.strip() == earlier.strip():
        calls.tell(f"\nThe agent changed nothing in {revise}.")
    elif plan:
        if earlier is not None:
            calls.tell("\n" + _difference(earlier, plan))
        # A file that was edited while the agent worked is not the one that was named.
        named = sound and bool(output or revise) and seen is not None and seen == _stamp(target)
        saved = _save(plan, target, replace=named and (yes or calls.agrees(f"Replace {target}?")))
        step = (
            "Read it, then: agentflowctl run" if sound else "Mend it, then: agentflowctl plan check"
        )
        calls.tell(f"\nWrote {saved}. {step} {shlex.quote(str(saved))}")
    if selection.json:
        print(json.dumps(drafted | {"file": saved and str(saved)}))
    raise Finished(0 if sound else 1)


def _commission(body: dict[str, Any]) -> dict[str, Any]:
    reply = calls.post("plans/draft", body, as_data=True)
    if not reply.ok:
        calls.data(reply)
    with _spinner("Drafting") as show:
        try:
            for chunk in reply.chunks():  # Each chunk is one line.
                if "progress" in (last := json.loads(chunk)):
                    show(last["progress"])
        except NoDaemon:
            fail("The daemon stopped before the plan was drafted: run this again.", 3, "no-daemon")
    if "error" in last:
        fail(last["message"], reason=last["error"])
    return dict(last)


def _difference(earlier: str, plan: str) -> str:
    lines = difflib.unified_diff(earlier.splitlines(), plan.splitlines(), lineterm="", n=2)
    shown = "\n".join(list(lines)[2:]) or "Nothing changed."
    return "".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in shown)


def _stamp(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _save(plan: str, target: Path, *, replace: bool) -> Path:
    """A draft is never lost: with its name taken, it gets the next free one."""
    numbered = (target.with_stem(f"{target.stem}-{n}") for n in itertools.count(2))
    path = next(p for p in itertools.chain([target], numbered) if not os.path.lexists(p))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(plan)
        if replace:
            path.replace(target.resolve())
    except OSError as error:
        print(plan, file=sys.stderr)
        fail(f"Cannot write {path}: {error.strerror}. The plan is printed above.")
    return target if replace else path


@contextmanager
def _spinner(text: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that changes the text. Nothing of it stays on the screen."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(text)) as status:
        yield lambda text: status.update(Text(text, no_wrap=True, overflow="ellipsis"))
