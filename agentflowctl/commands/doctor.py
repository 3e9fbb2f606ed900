"""Checking the machine before a night's work."""

import os
from typing import Annotated

import typer

from agentflowctl import calls, client
from agentflowctl.cli import command
from agentflowctl.service_manager import service_for


def shell() -> dict[str, object]:
    return {"path": os.environ.get("PATH", ""), "variables": list(filter(str.isascii, os.environ))}


@command("doctor", "--live")
def doctor(
    live: Annotated[
        bool, typer.Option("--live", help="Call each route once, and send a test notification.")
    ] = False,
) -> None:
    """Check git, the sandbox, routes, logins, disk space, the service and notifications."""
    service = service_for(client.home())
    caller = {
        **shell(),
        "service_installed": service.installed,
        "logout_advice": service.logout_advice() if service.installed else None,
    }
    calls.change("doctor", caller=caller, live=live)
