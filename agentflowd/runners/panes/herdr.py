"""Herdr: a workspace for each root, and in it a tab for each launch. Written to protocol 20."""

import json
import os
from collections.abc import Sequence
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from agentflowd.ports import Site, Unavailable
from agentflowd.runners import programs
from agentflowd.runners.panes import Pane

OLDEST_PROTOCOL = 20
_MAX_REPLY_BYTES = 16 << 20
_SECONDS_TO_ANSWER = 5


class Herdr:
    async def fault(self, site: Site) -> str | None:
        needs, otherwise = 'runner = "herdr" needs', 'or use runner = "local".'
        if not programs.find(site, "herdr"):
            return f"{needs} herdr, which is not on the approved PATH: install it, {otherwise}"
        try:
            pong = await _call("ping")
        except Unavailable as error:
            return f"{needs} a running Herdr ({error}): start `herdr`, {otherwise}"
        if pong.get("protocol", 0) < OLDEST_PROTOCOL:
            return f"{needs} protocol {OLDEST_PROTOCOL} or later: update Herdr, {otherwise}"
        return None

    async def open(self, site: Site, title: str, argv: Sequence[str]) -> Pane:
        try:
            pane = await _pane(site, title, argv)
            program = programs.find(site, "herdr") or "herdr"
            show = (program, "terminal", "attach", pane["terminal_id"])
        except (KeyError, TypeError) as error:
            raise Unavailable(f"Herdr's reply is not as its API says: {error!r}") from error
        # The terminal's id stays when a pane is moved; the pane's own does not.
        return Pane(f"herdr:{pane['terminal_id']}", show, _socket())


async def _pane(site: Site, title: str, argv: Sequence[str]) -> Any:
    label = f"agentflow {site.key}"
    workspaces = (await _call("workspace.list"))["workspaces"]
    if ours := next((each["workspace_id"] for each in workspaces if each["label"] == label), None):
        for pane in (await _call("pane.list", workspace_id=ours))["panes"]:
            if pane.get("label") == title:
                return pane
        place = {"workspace_id": ours}
    else:
        made = await _call("workspace.create", label=label, cwd=site.checkout, focus=False)
        place = {"tab_id": made["tab"]["tab_id"]}  # In place of the shell that it comes with.
    root = {"type": "pane", "label": title, "cwd": site.checkout, "command": list(argv)}
    applied = await _call("layout.apply", **place, tab_label=title, focus=False, root=root)
    pane_id = applied["layout"]["root"]["pane_id"]
    await _call(
        "pane.report_agent",
        pane_id=pane_id,
        source="agentflowd",
        agent="agentflow",
        state="working",
    )
    return (await _call("pane.get", pane_id=pane_id))["pane"]


def _socket() -> str:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    session = os.environ.get("HERDR_SESSION") or "default"
    folder = "herdr" if session == "default" else f"herdr/sessions/{session}"
    return os.environ.get("HERDR_SOCKET_PATH") or f"{config}/{folder}/herdr.sock"


async def _call(method: str, **params: Any) -> Any:
    """Herdr takes one request on each connection."""
    request = json.dumps({"id": "agentflowd", "method": method, "params": params})
    try:
        with anyio.fail_after(_SECONDS_TO_ANSWER):
            async with await anyio.connect_unix(_socket()) as stream:
                await stream.send(request.encode() + b"\n")
                line = await BufferedByteReceiveStream(stream).receive_until(
                    b"\n", _MAX_REPLY_BYTES
                )
        reply = json.loads(line)
    except (
        OSError,
        ValueError,
        anyio.IncompleteRead,
        anyio.DelimiterNotFound,
        anyio.BrokenResourceError,
    ) as error:
        raise Unavailable(f"nothing answers at {_socket()}") from error
    if not isinstance(reply, dict) or "result" not in reply:
        raise Unavailable(f"Herdr refused {method}: {line[:300].decode(errors='replace')}")
    return reply["result"]
