"""Starts the daemon for a command that needs one."""

import fcntl
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable

from agentflowctl.service_manager import (
    DAEMON_COMMAND,
    daemon_variables,
    log_path,
    open_log,
    service_for,
)

START_SECONDS = 90
# What a service manager told the client's own process is not meant for the daemon.
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_", "AGENTFLOW_SERVICE")


def answers(home: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(os.path.join(home, "run", "agentflowd.sock"))
        except OSError:
            return False
    return True


def start_daemon(home: str) -> None:
    """Return once the socket answers, or exit with the daemon's own last message."""
    home = os.path.realpath(home)
    try:
        with (
            open(open_log(home), "ab") as log,
            open(log_path(home).with_name("start.lock"), "a") as turn,
        ):
            fcntl.flock(turn, fcntl.LOCK_EX)  # Of racing clients, the first starts it for all.
            _start(home, log.fileno())
    except OSError as error:
        raise SystemExit(
            f"Cannot start the daemon: {error}. AGENTFLOW_HOME must name a folder that you can "
            "write to."
        ) from None


def _start(home: str, log: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not answers(home):
        offset = os.fstat(log).st_size
        ended = _through_service(home) or _detached(home, log)
        while not ended() and time.monotonic() < deadline:
            if answers(home):
                return
            time.sleep(0.005)
        message, reason = _last_message(home, offset)
        # The daemon that beat ours is about to listen or about to leave: look again.
        lost_race = reason == "running" and time.monotonic() < deadline
        if not lost_race and not answers(home):
            lines = [f"The daemon did not start: {message}", f"Its log is {log_path(home)}"]
            if service_for(home).installed:
                lines.append("If agentflowd has moved, run `agentflowctl service install` again.")
            raise SystemExit("\n".join(lines))


def _through_service(home: str) -> Callable[[], bool] | None:
    service = service_for(home)
    if not service.installed:
        return None
    service.start()
    asked = time.monotonic()

    def ended() -> bool:
        nonlocal asked
        if time.monotonic() - asked < 0.25:  # Each question starts a process.
            return False
        asked = time.monotonic()
        if service.failed():
            return True
        if not service.pid():
            service.start()  # The first request may have met a daemon that was just leaving.
        return False

    return ended


def _detached(home: str, log: int) -> Callable[[], bool]:
    inherited = {n: v for n, v in os.environ.items() if not n.startswith(_NOT_INHERITED)}
    daemon = subprocess.Popen(
        DAEMON_COMMAND,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        cwd="/",
        env=inherited | daemon_variables(home),
        start_new_session=True,
    )
    return lambda: daemon.poll() is not None


def _last_message(home: str, offset: int) -> tuple[str, str | None]:
    written = log_path(home).read_bytes()
    # A log that is shorter than before has been rotated.
    fresh = written[offset:] if len(written) >= offset else written
    line = fresh.decode(errors="replace").strip().rpartition("\n")[2]
    try:
        return str((logged := json.loads(line))["event"]), logged.get("reason")
    except (ValueError, TypeError, KeyError):
        return line or "it gave no reason.", None
