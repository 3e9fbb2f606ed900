"""The account of a root, printed or as a page."""

import json
from pathlib import Path
from typing import Annotated

import typer

from agentflowctl import calls, client
from agentflowctl.cli import command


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
    calls.write_file(html, b"".join(reply.chunks()))
    print(json.dumps({"html": str(html)}) if client.selection.json else f"Wrote {html}.")
