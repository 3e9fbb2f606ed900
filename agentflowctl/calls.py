"""How commands talk to the daemon and to the person."""

import getpass
import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from agentflowctl import client
from agentflowctl.client import Finished, NoDaemon, Reply, fail, selection

_SECONDS_TO_RECONNECT = 10
_TONES = {"good": "32", "setback": "33", "attention": "1;35"}


def get(path: str, **query: Any) -> Reply:
    return client.send(path, query, json=selection.json)


def post(path: str, body: dict[str, Any] | None = None, *, as_data: bool = False) -> Reply:
    """Starts the daemon if need be."""
    from agentflowctl.autostart import answers, start_daemon

    if not answers(client.home()):
        start_daemon(client.home())
    given = {name: value for name, value in (body or {}).items() if value is not None}
    return client.send(path, {}, json.dumps(given).encode(), json=as_data or selection.json)


def change(path: str, /, **body: Any) -> NoReturn:
    post(path, body).finish()


def data(reply: Reply) -> Any:
    """The JSON of a reply, unless it is a refusal: that ends the command."""
    found = reply.data()
    if not reply.ok:
        fail(found["message"], reply.exit_status, found["error"])
    return found


def fetch(path: str, body: dict[str, Any] | None = None) -> Any:
    """Posts, for a command that goes on with the answer."""
    return data(post(path, body, as_data=True))


def decision(reason: str, reference: str, by: str | None = None) -> dict[str, str]:
    return {"reason": reason, "decision_ref": reference, "by": by or owner()}


def owner() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "owner"


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        fail(f"Cannot read {path}: {error.strerror}")
    except UnicodeError as error:
        fail(f"{path} is not UTF-8 text: save it as UTF-8 ({error})")


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        fail(f"Cannot write {path}: {error.strerror}")


def agrees(question: str) -> bool:
    """No answer, as when there is no terminal, is a no."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def tell(text: str) -> None:
    """Words for the person, kept out of the way of --json."""
    print(text, file=sys.stderr if selection.json else sys.stdout, flush=True)


def events(after: int, follow: str) -> Iterator[dict[str, Any]]:
    """The root's events. A stream that is followed outlasts a restart of the daemon."""
    while True:
        reply = client.send("events", {"after": after, "follow": follow}, json=True)
        if not reply.ok:
            data(reply)
        try:
            for chunk in reply.chunks():  # Each chunk is whole lines.
                for event in map(json.loads, chunk.splitlines()):
                    after, selection.root = event["seq"], event["root"]
                    yield event
            return
        except NoDaemon:
            _await_restart()


def wait(timeout: float | None = None) -> NoReturn:
    began = time.monotonic()
    client.send("status/line", {}, json=False).discard()  # With no daemon at all, say so at once.
    while True:
        left = None if timeout is None else max(0, timeout - (time.monotonic() - began))
        try:
            get("wait", timeout=left).finish()
        except NoDaemon:
            _await_restart()


def follow(after: int) -> NoReturn:
    """Show progress until the root is at rest, and exit as `wait` does."""
    try:
        for event in events(after, "until-rest"):
            if event["notable"] and not selection.json:
                print(_painted(event), flush=True)
        if not selection.json:
            print()
        wait()
    except KeyboardInterrupt:
        print(
            "\nThe work goes on in the background. `agentflowctl status` shows it, and "
            "`agentflowctl cancel` stops it.",
            file=sys.stderr,
        )
        raise Finished(130) from None


def follow_log(**query: Any) -> NoReturn:
    """Workers outlive the daemon, so this waits for the next one, and goes on where it was."""
    client.send("status/line", {}, json=False).discard()
    seen = 0
    while True:
        try:
            reply = get("logs", **query, follow=True, after=seen)
            if not reply.ok:
                reply.finish()
            for chunk in reply.chunks():
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
                texts = (json.loads(line)["text"] for line in chunk.splitlines())
                seen += "".join(texts).count("\n") if selection.json else chunk.count(b"\n")
            raise Finished(0)
        except NoDaemon:
            print("The daemon has stopped; waiting for the next. Ctrl-C leaves.", file=sys.stderr)
            _await_restart(math.inf)


def _painted(event: dict[str, Any]) -> str:
    if not client.colours():
        return str(event["text"])
    clock, _, words = event["text"].partition(" ")
    return f"\x1b[2m{clock}\x1b[0m \x1b[{_TONES.get(event['tone'], '0')}m{words}\x1b[0m"


def _await_restart(patience: float = _SECONDS_TO_RECONNECT) -> None:
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        time.sleep(0.1 if waited < _SECONDS_TO_RECONNECT else 1)
        try:
            return client.send("status/line", {}, json=False).discard()
        except NoDaemon:
            if waited > patience:
                raise
