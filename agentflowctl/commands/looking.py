"""Commands that only read."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from agentflowctl import calls, client
from agentflowctl.cli import Task, command

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Keep printing as more comes.")]


@command("status", "--line")
def status(line: Annotated[bool, typer.Option("--line", help="One line.")] = False) -> None:
    """Where the work stands, and what waits for you. Never starts the daemon."""
    client.status(line=line)


@command("events", "--follow")
def events(
    follow: Follow = False,
    after: Annotated[int, typer.Option(min=0, help="Begin after this sequence number.")] = 0,
) -> None:
    """Print the root's journal."""
    for event in calls.events(after, str(follow).lower()):
        as_text = f"{event['seq']:>5} {event['text']}"
        print(json.dumps(event) if client.selection.json else as_text, flush=follow)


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


@command("diff", "backoff")
def diff(task: Task) -> None:
    """Print a task's latest work, landed or not."""
    calls.get("diff", task=task).finish()


@command("why", "backoff")
def why(task: Task) -> None:
    """Say what a task waits for."""
    calls.get("why", task=task).finish()


@command("audit")
def audit() -> None:
    """List what keeps the root from being complete (exit 2), if anything."""
    calls.get("audit").finish()


@command("requests")
def requests() -> None:
    """List the open questions, each with the commands that answer it."""
    calls.get("requests").finish()


@command("watch")
def watch() -> None:
    """A full-screen view of the graph, the workers and the requests, with keys to act on them."""
    if client.selection.json or not (os.isatty(0) and os.isatty(1)):
        client.fail("watch needs a terminal. `agentflowctl events --follow` works without one.")
    client.selection.root = calls.data(client.send("board", {"count": 1}, json=True))["root"]
    from agentflowctl.watch.app import Watch

    app = Watch()
    app.run()
    raise client.Finished(app.return_code or 0)


@command("report", "--html report.html")
def report(
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one self-contained page.")
    ] = None,
) -> None:
    """What landed and what proves it, the reviews, the launches, and what waits: in Markdown."""
    if not html:
        calls.get("report").finish()
    if html.is_file() and html.stat().st_size and html.suffix.lower() not in (".html", ".htm"):
        client.fail(f"{html} exists, and --html would replace it: name a file such as report.html.")
    if not (reply := calls.get("report.html")).ok:
        reply.finish()
    page = b"".join(reply.chunks())
    try:
        html.write_bytes(page)
    except OSError as error:
        client.fail(f"Cannot write {html}: {error.strerror}")
    print(json.dumps({"html": str(html)}) if client.selection.json else f"Wrote {html}.")
