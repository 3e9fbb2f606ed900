"""HTTP over the daemon's socket.

A shell prompt runs `status --line` at every command, so this module imports only what Python has
loaded at its start: `socket`, `typing` or `http.client` would each cost more than the call.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

from agentflowctl import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, NoReturn

NO_DAEMON = 3
_SECONDS_FOR_A_LINE, _SECONDS_FOR_STATUS = 0.15, 30


class Finished(BaseException):
    """Ends the command with this exit status."""

    def __init__(self, status: int) -> None:
        self.status = status


class NoDaemon(Exception):
    pass


class NoAnswer(NoDaemon):
    """The socket is there, but its daemon is stopped or stuck."""


class Selection:
    """The options that every command takes."""

    repo: str | None = None
    root: str | None = None
    json = False

    def choose(self, repo: str | None, root: str | None, json: bool) -> None:
        if repo and not os.path.isdir(repo):
            fail(f"--root: {repo} is not a folder")
        self.repo, self.root, self.json = repo or self.repo, root or self.root, json or self.json

    def folder(self) -> str:
        try:
            return os.path.abspath(self.repo or ".")
        except FileNotFoundError:
            return "/"  # The current folder has been deleted.


selection = Selection()


class Reply:
    def __init__(self, connection: _socket.socket) -> None:
        self._file = open(connection.detach(), "rb")  # noqa: SIM115
        self._loaded: list[bytes] | None = None
        self.headers: dict[str, str] = {}
        status = self._line()
        while line := self._line().strip():
            name, _, value = line.decode("latin-1").partition(": ")
            self.headers[name.lower()] = value
        self.ok = status.split()[1] == b"200"
        self.exit_status = int(self.headers.get("agentflow-exit", not self.ok))

    def chunks(self) -> Iterator[bytes]:
        if self._loaded is not None:
            yield from self._loaded
            return
        with self._file:
            if "content-length" in self.headers:
                yield self._file.read(int(self.headers["content-length"]))
                return
            while size := int(self._line(), 16):
                if len(chunk := self._file.read(size + 2)) < size:
                    raise NoDaemon
                yield chunk[:size]

    def data(self) -> Any:
        import json

        return json.loads(b"".join(self.chunks()))

    def discard(self) -> None:
        self._file.close()

    def load(self) -> None:
        """Read it to its end now."""
        self._loaded = list(self.chunks())

    def show(self) -> None:
        stream = sys.stdout if self.ok or selection.json else sys.stderr
        stream.flush()
        for chunk in self.chunks():
            stream.buffer.write(chunk)
            stream.buffer.flush()

    def finish(self) -> NoReturn:
        self.show()
        raise Finished(self.exit_status)

    def _line(self) -> bytes:
        try:
            line = self._file.readline()
        except ConnectionError:
            line = b""
        if not line:
            raise NoDaemon
        return line


def home() -> str:
    named = os.environ.get("AGENTFLOW_HOME") or "~/.local/state/agentflow"
    return os.path.realpath(os.path.expanduser(named))


def colours() -> bool:
    return os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def send(path: str, query: dict[str, Any], body: bytes | None = None, *, json: bool) -> Reply:
    """A body makes it a POST, which carries the owner key."""
    query = {"repo": selection.folder(), "root": selection.root} | query
    fields = "&".join(
        f"{name}={_quoted(value)}" for name, value in query.items() if value is not None
    )
    lines = [
        f"{'GET' if body is None else 'POST'} /v1/{path}?{fields} HTTP/1.1",
        "Host: agentflowd",
        "Connection: close",
        f"Accept: {'application/json' if json else 'text/plain'}",
    ]
    if not json and os.isatty(1):
        colour = " colour" if colours() else ""
        lines.append(f"Agentflow-Terminal: {os.get_terminal_size(1).columns}{colour}")
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(os.path.join(home(), "run", "agentflowd.sock"))
    except OSError:
        connection.close()
        raise NoDaemon from None
    if body is not None:
        lines += [f"Authorization: Bearer {key()}", f"Content-Length: {len(body)}"]
        lines.append("Content-Type: application/json")
    try:  # noqa: SIM105
        connection.sendall("\r\n".join(lines).encode() + b"\r\n\r\n" + (body or b""))
    except ConnectionError:
        pass  # The daemon may have refused the request before its end; the reply says why.
    reply = Reply(connection)
    if (running := reply.headers.get("agentflow-version")) != __version__ and path != "shutdown":
        print(
            f"The daemon is version {running}, and this client is {__version__}. Run `agentflowctl "
            "shutdown`: the next command starts the new daemon, and workers carry on meanwhile.",
            file=sys.stderr,
        )
    return reply


def read_within(seconds: float, path: str, *, json: bool) -> Reply:
    """One deadline for connecting and for the whole reply. Call it from the main thread."""

    def give_up(*_: object) -> None:
        raise NoAnswer

    _signal.signal(_signal.SIGALRM, give_up)
    _signal.setitimer(_signal.ITIMER_REAL, seconds)
    try:
        reply = send(path, {}, json=json)
        reply.load()
        return reply
    finally:
        _signal.setitimer(_signal.ITIMER_REAL, 0)


def status(*, line: bool) -> NoReturn:
    seconds = _SECONDS_FOR_A_LINE if line else _SECONDS_FOR_STATUS
    try:
        if line and not selection.json:
            _status_line()
        read_within(seconds, "status", json=selection.json).finish()
    except NoAnswer:
        message = (
            f"The daemon with the home {home()} gave no answer in {seconds} s. If it "
            "was stopped, as by Ctrl-Z, let it go on with `fg` or `kill -CONT`."
        )
        fail(message, NO_DAEMON, "no-answer")
    except NoDaemon:
        no_daemon()


def _status_line() -> NoReturn:
    try:
        read_within(_SECONDS_FOR_A_LINE, "status/line", json=False).finish()
    except NoDaemon as silence:
        print("no answer" if isinstance(silence, NoAnswer) else "no daemon")
        raise Finished(NO_DAEMON) from None


def no_daemon() -> NoReturn:
    message = f"No daemon is running with the home {home()}. `agentflowctl start` starts it."
    fail(message, NO_DAEMON, "no-daemon")


def fail(message: str, status: int = 1, reason: str = "usage") -> NoReturn:
    if selection.json:
        import json

        print(json.dumps({"error": reason, "message": message}))
    else:
        print(message, file=sys.stderr)
    raise Finished(status)


def key() -> str:
    if token := os.environ.get("AGENTFLOW_CLAIM_TOKEN", "").strip():
        return token
    try:
        with open(os.path.join(home(), "state", "owner.key")) as file:
            return file.read().strip()
    except OSError as error:
        fail(f"Cannot read the owner key: {error}")


def _quoted(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return "".join(f"%{byte:02X}" for byte in os.fsencode(text))
