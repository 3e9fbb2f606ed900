"""What the shell offers for an id. It asks a running daemon, and never starts one."""

from contextlib import suppress
from typing import Any

import typer

from agentflowctl import client


def roots(ctx: typer.Context, incomplete: str) -> list[str]:
    return [root["id"] for root in _status(ctx.params.get("root"), None)]


def tasks(ctx: typer.Context, incomplete: str) -> list[str]:
    found = _status(ctx.params.get("root"), ctx.params.get("workflow_root"))
    return list(dict.fromkeys(task["id"] for root in found for task in root["tasks"]))


def _status(folder: str | None, root: str | None) -> list[Any]:
    client.selection.repo, client.selection.root = folder, root
    with suppress(client.NoDaemon):
        return list(client.read_within(2, "status", json=True).data().get("roots", []))
    return []
