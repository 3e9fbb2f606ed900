"""Puts a running launch's pane, or a parked task's session, on this terminal."""

import json
import os
import signal
from typing import Any, NoReturn

from agentflowctl import calls, client
from agentflowctl.cli import Task, Yes, command

_OF_THE_TERMINAL = ("TERM", "COLORTERM", "TERMINFO", "NO_COLOR")
_NOT_HANDED_IN = 2


@command("attach", "backoff")
def attach(task: Task, yes: Yes = False) -> None:
    """Open a running task's pane, or work on a parked task in its agent's session."""
    if client.selection.json or not (os.isatty(0) and os.isatty(1)):
        client.fail(f"attach needs a terminal. `agentflowctl logs {task} -f` works without one.")
    terminal = {name: os.environ[name] for name in _OF_THE_TERMINAL if name in os.environ}
    opened = calls.fetch("attach", {"task": task, "terminal": terminal})
    client.selection.root = opened["root"]
    if opened["kind"] == "pane":
        _show(opened["argv"], opened["socket"])
    calls.tell(opened["text"])
    if opened["kind"] == "log":
        calls.follow_log(task=task, launch=opened["name"])
    _work(opened["argv"], opened["order"])
    left = calls.fetch("attach/close", {"session": opened["name"]})
    if not os.isatty(1):  # The terminal was closed. The work is kept, and nobody is there to ask.
        raise client.Finished(_NOT_HANDED_IN)
    calls.tell(left["text"])
    if not left["fault"] and (yes or calls.agrees("Hand it in, to its checks and its review?")):
        given = {name: left[name] for name in ("commit", "generation")}
        calls.change("attach/hand-in", task=task, by=calls.owner(), **given)
    calls.tell(f"Nothing is handed in. `agentflowctl why {task}` says how to go on.")
    raise client.Finished(_NOT_HANDED_IN)


def _show(argv: list[str], socket: str) -> NoReturn:
    around = os.environ.get("TMUX", "").partition(",")[0]
    if around and os.path.realpath(around) == socket:
        argv = [*argv[:-3], "switch-client", *argv[-2:]]
    elif around:
        del os.environ["TMUX"]  # Another server's pane can only be shown inside this one.
    os.execv(argv[0], argv)


def _work(argv: list[str], order: dict[str, Any]) -> None:
    import subprocess
    import tempfile

    # Outlive a closed terminal, to have the work kept.
    signal.signal(signal.SIGHUP, lambda *_: None)
    with tempfile.TemporaryFile() as file:
        file.write(json.dumps(order).encode())
        file.seek(0)
        subprocess.run([*argv, str(file.fileno())], pass_fds=[file.fileno()], cwd="/", check=False)
