"""The daemon's end of the fork server, which forks the wrappers."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import structlog

import agentflowd
from agentflowd.ports import Unavailable
from agentflowd.runners.wrapper.order import ExitRecord, WrapperOrder

_SERVE = "from agentflowd.runners.wrapper.fork_server import serve; serve()"
_ON_TERMINAL = "from agentflowd.runners.wrapper.terminal import main; main(int(sys.argv[2]))"
# A service's processes are killed with it, but not those of a scope. With Delegate, one worker
# that runs out of memory does not stop the others.
_SCOPE = ("--user", "--scope", "--collect", "--quiet", "--property=Delegate=yes")
START_SECONDS = 30


def terminal_wrapper() -> tuple[str, ...]:
    """The command for an owner's session. Its last argument, the order's descriptor, is to come."""
    return _python(_ON_TERMINAL)


def _python(code: str) -> tuple[str, ...]:
    script = f"import sys; sys.path.append(sys.argv[1]); {code}"
    return sys.executable, "-I", "-S", "-c", script, str(Path(agentflowd.__file__).parents[1])


class Spawner:
    def __init__(self) -> None:
        self._lock = anyio.Lock(fast_acquire=True)
        self._fork_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def run(self, order: WrapperOrder, lock: int | None = None) -> ExitRecord | None:
        """Wait until a new wrapper is gone. It takes over `lock`. None: it left no word.

        When cancelled, a run without a folder is ended first, and one with a folder goes on.
        """
        try:
            ours = await self._fork([] if lock is None else [lock])
        finally:
            if lock is not None:
                os.close(lock)
        with ours:
            line = json.dumps(order._asdict()).encode() + b"\n"
            with anyio.CancelScope(shield=True), suppress(ConnectionError):
                await asyncio.get_running_loop().sock_sendall(ours, line)
            try:
                return ExitRecord.parse(await _receive(ours))
            except anyio.get_cancelled_exc_class():
                if not order.folder:
                    with anyio.move_on_after(START_SECONDS, shield=True), suppress(OSError):
                        ours.shutdown(socket.SHUT_WR)
                        await _receive(ours)
                raise

    def close(self) -> None:
        if self._fork_server:
            process, channel = self._fork_server
            self._fork_server = None
            channel.close()
            process.kill()
            process.wait()

    async def _fork(self, descriptors: list[int]) -> socket.socket:
        """The line to a new wrapper."""
        async with self._lock:
            if not self._fork_server or self._fork_server[0].poll() is not None:
                self.close()
                with anyio.CancelScope(shield=True):
                    self._fork_server = await _start()
            assert self._fork_server
            await anyio.wait_writable(self._fork_server[1])
            ours, theirs = socket.socketpair()
            with theirs:
                try:
                    await _hand_over(self._fork_server[1], [theirs.fileno(), *descriptors])
                except OSError as error:
                    ours.close()
                    self.close()
                    raise Unavailable(f"Could not start a launch wrapper: {error}") from error
            ours.setblocking(False)
            return ours


async def _hand_over(fork_server: socket.socket, descriptors: list[int]) -> None:
    """Waits for the receipt: macOS can lose a descriptor that is closed while it travels."""
    socket.send_fds(fork_server, [b"!"], descriptors)
    with anyio.fail_after(START_SECONDS, shield=True):
        await anyio.wait_readable(fork_server)
    if not fork_server.recv(1):
        raise ConnectionError("the fork server has ended")


async def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    plain = _python(_SERVE)
    commands = [plain]
    if "INVOCATION_ID" in os.environ and (systemd_run := shutil.which("systemd-run")):
        commands.insert(0, (systemd_run, *_SCOPE, "--description=agentflowd workers", *plain))
    # It gets no secret, since its children can sometimes read their parent's environment.
    kept = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "LD_LIBRARY_PATH")
    env = {name: os.environ[name] for name in os.environ if name.startswith((*kept, "LANG", "LC_"))}
    for command in commands:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=env,
                start_new_session=True,
            )
        with anyio.move_on_after(START_SECONDS):
            await anyio.wait_readable(ours)
            if ours.recv(1):
                return process, ours
        ours.close()
        process.kill()
        structlog.get_logger().warning("fork-server-failed", by=command[0], status=process.wait())
    raise Unavailable(f"{sys.executable} could not start the launch wrappers")


async def _receive(channel: socket.socket) -> bytes:
    received = b""
    with suppress(ConnectionError):
        while not received.endswith(b"\n"):
            await anyio.wait_readable(channel)
            if not (chunk := channel.recv(1 << 16)):
                break
            received += chunk
    return received
