"""Serves the socket until the daemon is told to stop."""

import os
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import structlog
import uvicorn

from agentflowd import durable
from agentflowd.api.app import VERSION, create_app
from agentflowd.core.common import Refusal
from agentflowd.host.service import report_alive
from agentflowd.places import Home
from agentflowd.store import locks
from agentflowd.supervisor.real_world import real_world
from agentflowd.supervisor.roots import open_roots

_LONGEST_SOCKET_PATH = 103 if sys.platform == "darwin" else 107

log = structlog.get_logger()


async def serve(home: Home) -> None:
    with _claim(home), anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        key = _owner_key(home)
        async with real_world(home) as world, open_roots(world) as roots:
            config = uvicorn.Config(
                create_app(roots, key),
                http="httptools",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
            )
            server = uvicorn.Server(config)
            config.load()
            server.lifespan = config.lifespan_class(config)
            server.server_state.default_headers = [(b"agentflow-version", VERSION.encode())]
            # Not `serve`: its main loop wakes ten times a second, even when there is nothing to do.
            await server.startup([_listen(home)])
            log.info("listening", socket=str(home.socket), version=VERSION)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(report_alive)
                await anext(signals)
                tasks.cancel_scope.cancel()
            home.socket.unlink(missing_ok=True)
            for listener in server.servers:
                listener.close()
            for request in server.server_state.tasks:
                request.cancel()


@contextmanager
def _claim(home: Home) -> Iterator[None]:
    if (length := len(bytes(home.socket))) > _LONGEST_SOCKET_PATH:
        raise Refusal(
            "socket-path",
            f"The socket path {home.socket} is too long ({length} bytes, and the system allows "
            f"{_LONGEST_SOCKET_PATH}): set AGENTFLOW_HOME to a shorter folder.",
        )
    for folder in (home.run, home.state, home.work):
        durable.make_folder(folder)
        folder.chmod(0o700)
    if not (lock := locks.try_lock(home.state / "daemon.lock")):
        raise Refusal("running", f"agentflowd is already running with the home {home.path}.")
    with lock:
        yield


def _owner_key(home: Home) -> str:
    if not home.owner_key.exists() or not home.owner_key.read_text().strip():
        durable.write(home.owner_key, secrets.token_hex(32).encode())
    return home.owner_key.read_text().strip()


def _listen(home: Home) -> socket.socket:
    home.socket.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.fspath(home.socket))
    home.socket.chmod(0o600)
    return listener
