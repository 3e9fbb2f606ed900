"""Takes a small program through a plan, in a scratch repository."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from agentflowctl import agents, calls, client
from agentflowctl.autostart import answers
from agentflowctl.checkout import DATA
from agentflowctl.cli import command
from agentflowctl.client import Finished, selection
from agentflowctl.commands.approve import obtain_approval, plan_in
from agentflowctl.commands.run import start_and_follow
from agentflowctl.commands.service import stop_daemon

_DATA = DATA / "demo"
_SCRIPTED = 'provider = "command"\ncommand = ["python3", ".agentflow/worker.py"]\n'
# Spelt out, or the user's own policy would supply limits too tight for the planned mistake.
_SETTINGS = """runner = "local"
max_workers = 4

[limits]
launch_multiplier = 2
same_approach_failures = 2
"""


@command("demo", "--provider claude")
def demo(
    provider: Annotated[str | None, typer.Option(help=f"One of {agents.NAMES}.")] = None,
    model: Annotated[str | None, typer.Option(help="The provider's exact model.")] = None,
    effort: Annotated[str, typer.Option(help="The model's effort.")] = "medium",
    keep: Annotated[bool, typer.Option("--keep", help="Keep the scratch repository.")] = False,
) -> None:
    """Run a plan of six tasks in a scratch repository, with a scripted worker or a real agent."""
    if provider not in (None, *agents.AGENTS):
        client.fail(f"--provider takes {agents.NAMES}, not {provider!r}")
    if model and not provider:
        client.fail("--model needs --provider: the scripted worker is no model.")
    if not shutil.which("git"):
        client.fail("git is not on PATH: install it first.")
    calls.tell(
        f"The daemon, the sandbox and the checks are real, and so is the agent: {provider}.\n"
        if provider
        else "The daemon, the sandbox and the checks are real. The worker is scripted, not a "
        "model:\nit gets `rank` wrong at first and claims success, for the daemon to catch.\n"
    )
    # Not under $TMPDIR, which can be too long for a socket's path.
    scratch = Path(tempfile.mkdtemp(prefix="agentflow-demo-", dir="/tmp"))
    repository = scratch / "wordfreq"
    os.environ["PATH"] = os.pathsep.join((os.path.dirname(sys.executable), *os.get_exec_path()))
    if not provider:  # A real agent's login is in the usual home.
        os.environ["AGENTFLOW_HOME"] = str(scratch / "home")
    try:
        route = agents.route(provider, model, effort) if provider else _SCRIPTED
        _make_repository(repository, route)
        selection.repo, selection.root = str(repository), None
        with _tidy_daemon():
            _run(repository, show_program=not provider)
    finally:
        shutil.rmtree(scratch / "home" if keep else scratch, ignore_errors=True)
        if keep:
            calls.tell(f"The repository is {repository}")


def _make_repository(top: Path, route: str) -> None:
    shutil.copytree(_DATA / "project", top, ignore=shutil.ignore_patterns("__pycache__"))
    (top / "gitignore").rename(top / ".gitignore")
    (top / ".agentflow").mkdir()
    (top / ".agentflow" / "policy.toml").write_text(
        f"{_SETTINGS}\n[routes.coding]\n{route}\n[routes.review]\n{route}"
    )
    if route == _SCRIPTED:
        shutil.copy(_DATA / "worker.py", top / ".agentflow")
    for arguments in (
        ("init", "-q", "--template=", "-b", "main"),
        ("config", "user.name", "agentflowd demo"),
        ("config", "user.email", "demo@example.invalid"),
        ("config", "commit.gpgsign", "false"),
        ("config", "core.hooksPath", os.devnull),
        ("add", "--force", "."),
        ("commit", "-q", "-m", "Say in tests what wordfreq must do"),
    ):
        own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        subprocess.run(["git", *arguments], cwd=top, env=own, check=True)


def _run(repository: Path, *, show_program: bool) -> None:
    # Ctrl-C waits while a daemon or a root is coming or going, since it would be left behind.
    heard: list[int] = []
    _on_ending(lambda number, frame: heard.append(number))
    after = obtain_approval(plan_in(_DATA / "plan.toml"), yes=True)
    try:
        _on_ending(_stop)
        if heard:
            _stop(heard[0], None)
        start_and_follow(after, detach=False, until=None)
    except Finished as finished:
        if finished.status == 2:
            calls.tell("\nThe demo ends here and removes its root, so nothing needs an answer.")
        if finished.status:
            raise
    finally:
        _on_ending(signal.SIG_IGN)
    calls.tell(f"\n$ agentflowctl land\n{calls.fetch('land')['line']}")
    if show_program:  # What a real agent wrote is run only inside the sandbox.
        sample = (repository / "sample.txt").read_text()
        argv = [sys.executable, "-B", "-m", "wordfreq"]
        output = subprocess.check_output(argv, cwd=repository, input=sample, text=True)
        calls.tell(f"\n$ python3 -m wordfreq < sample.txt\n{output.rstrip()}")


def _on_ending(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, handler)


def _stop(number: int, frame: object) -> None:
    """Unlike a real plan, the demo does not go on in the background."""
    raise Finished(128 + number)


@contextmanager
def _tidy_daemon() -> Iterator[None]:
    """Leaves no root and no worker behind, and no daemon that was not there before."""
    was_running = answers(client.home())
    try:
        yield
    finally:
        with suppress(client.NoDaemon):
            if selection.root and answers(client.home()):
                calls.post("cancel").discard()
                calls.post("clean", {"drop": [selection.root]}).discard()
            if not was_running:
                stop_daemon().discard()
