"""Tells systemd that the daemon is ready, and that its event loop still turns (sd_notify)."""

import os
import socket

import anyio
import structlog

log = structlog.get_logger()


async def report_alive() -> None:
    """Run once the socket listens. Returns at once without a service manager or a watchdog."""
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
