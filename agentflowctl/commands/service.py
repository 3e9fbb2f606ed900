"""The daemon under systemd or launchd, and `shutdown`."""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from agentflowctl import client
from agentflowctl.autostart import answers, start_daemon
from agentflowctl.cli import command, family
from agentflowctl.service_manager import log_path, open_log, service_for

family("service", "Run the daemon under systemd or launchd.")


@command("service install", "--env ANTHROPIC_API_KEY")
def install(
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also save this variable of your shell for the daemon."),
    ] = None,
) -> None:
    """Install or refresh the service, and start it. Running workers carry on."""
    if unset := [name.partition("=")[0] for name in env or () if name not in os.environ]:
        raise SystemExit(
            f"--env takes the name of an exported variable: export {', '.join(unset)} first."
        )
    home = client.home()
    service = service_for(home)
    unit = service.render()
    service.reach()
    try:
        os.close(open_log(home))
        saved = _saved(home)
        wanted = {*(env or ()), *saved, *_needed()} & os.environ.keys()
        values = saved | {name: os.environ[name] for name in wanted}
        _replace(_variables_path(home), json.dumps(values, indent=2, sort_keys=True).encode())
        _replace(service.path, unit)
    except OSError as error:
        raise SystemExit(f"Cannot install the service: {error}") from None
    service.load()
    service.stop()
    with suppress(client.NoDaemon):
        stop_daemon().discard()  # One that a command started, outside the service.
    start_daemon(home)
    _show(home)


@command("service uninstall")
def uninstall() -> None:
    """Stop and remove the service and its saved variables. Running workers carry on."""
    home = client.home()
    service = service_for(home)
    if service.installed:
        service.stop()
        service.remove()
    _variables_path(home).unlink(missing_ok=True)
    _show(home)


@command("service status")
def status() -> None:
    """Show the service. Exits 3 when no daemon answers."""
    _show(client.home())
    raise typer.Exit(0 if answers(client.home()) else 3)


def _show(home: str) -> None:
    service = service_for(home)
    installed = service.installed
    facts = {
        "name": service.name,
        "installed": installed,
        "unit": str(service.path),
        "pid": service.pid() if installed else None,
        "failed": installed and service.failed(),
        "answers": answers(home),
        "log": str(log_path(home)),
        "variables": sorted(_saved(home)),
        "advice": service.logout_advice() if installed else None,
    }
    print(json.dumps(facts) if client.selection.json else "\n".join(_lines(facts)))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    name = facts["name"]
    if not facts["installed"]:
        yield "No service is installed: commands start the daemon when they need it."
        return
    if facts["pid"]:
        yield f"{name} is running (pid {facts['pid']})."
    elif facts["answers"]:
        yield f"A daemon runs outside {name}: `agentflowctl service install` moves it in."
    else:
        yield f"{name} has failed: see its log." if facts["failed"] else f"{name} is stopped."
    yield f"  unit       {facts['unit']}"
    yield f"  log        {facts['log']}"
    yield f"  variables  {', '.join(facts['variables']) or 'none'}"
    if facts["advice"]:
        yield facts["advice"]


def _variables_path(home: str) -> Path:
    return Path(home, "state", "variables.json")


def _saved(home: str) -> dict[str, str]:
    path = _variables_path(home)
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise SystemExit(f"{path} is not a JSON object: mend or delete it.") from None


def _needed() -> list[str]:
    """The daemon's own rules say which variables it passes on."""
    ask = [sys.executable, "-P", "-m", "agentflowd.supervisor.operations.service"]
    return subprocess.check_output([*ask, client.selection.folder()], text=True).split()


def _replace(path: Path, content: bytes) -> None:
    """Whole or not at all, and readable by the owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as draft:
        draft.write(content)
    os.replace(draft.name, path)


@command("shutdown")
def shutdown() -> None:
    """Stop the daemon. Workers go on, and the next daemon adopts them."""
    stop_daemon().finish()


def stop_daemon() -> client.Reply:
    """Returns when the daemon has let go of its home."""
    reply = client.send("shutdown", {}, b"{}", json=client.selection.json)
    if reply.ok:
        with open(os.path.join(client.home(), "state", "daemon.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
    return reply
