"""The daemon under a service manager: the variables saved for it, and its signs of life."""

import os
import socket
import time

import anyio
import structlog
from pydantic import TypeAdapter, ValidationError

from agentflowd.core.common import Refusal
from agentflowd.core.model.field_types import VariableName
from agentflowd.places import Home


def service_name() -> str | None:
    """The service that started this daemon, if one did."""
    return os.environ.get("AGENTFLOW_SERVICE")


def load_variables(home: Home) -> None:
    """Read here, not by the service manager, which would show the values to any process."""
    path = home.state / "variables.json"
    if not service_name() or not path.exists():
        return
    try:
        os.environ.update(TypeAdapter(dict[VariableName, str]).validate_json(path.read_bytes()))
    except (ValidationError, ValueError):
        # Without pydantic's message, which quotes the values.
        raise Refusal(
            "bad-variables",
            f'{path} must be a JSON object such as {{"NAME": "value"}}. Mend it, or delete it and '
            "run `agentflowctl service install` again.",
        ) from None
    time.tzset()  # TZ may be among them.


log = structlog.get_logger()


async def report_alive() -> None:
    """Tells systemd that the socket listens, and then that the event loop still turns."""
    # Taken out of the environment, so that no child speaks for the daemon.
    address = os.environ.pop("NOTIFY_SOCKET", None)
    microseconds = int(os.environ.pop("WATCHDOG_USEC", 0))
    watched = int(os.environ.pop("WATCHDOG_PID", os.getpid()))
    if not address:
        return
    _send(address, b"READY=1")
    while microseconds and watched == os.getpid():
        await anyio.sleep(microseconds / 1e6 / 3)
        _send(address, b"WATCHDOG=1")


def _send(address: str, message: bytes) -> None:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message, "\0" + address[1:] if address[0] == "@" else address)
    except OSError as error:
        log.warning("the service manager did not take a message", error=str(error))
