"""Takes a small program through a plan, in a scratch repository."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from agentflowctl import agents, calls, client
from agentflowctl.cli import command
from agentflowctl.client import Finished, selection
from agentflowctl.commands.daemon import stop_daemon
from agentflowctl.commands.planning import obtain_approval, plan_in, start_and_follow

_DATA = Path(__file__).parent.parent / "data" / "demo"
_SCRIPTED = 'provider = "command"\ncommand = ["python3", ".agentflow/worker.py"]\n'


@command("demo", "--provider claude")
def demo(
    provider: Annotated[str | None, typer.Option(help="claude, codex or copilot.")] = None,
    model: Annotated[str | None, typer.Option(help="The provider's exact model.")] = None,
    effort: Annotated[str, typer.Option(help="The model's effort.")] = "medium",
    keep: Annotated[bool, typer.Option("--keep", help="Keep the scratch repository.")] = False,
) -> None:
    """Run a plan of six tasks in a scratch repository, with a scripted worker or a real agent."""
    if provider not in (None, *agents.MODELS):
        client.fail(f"--provider takes {', '.join(agents.MODELS)}, not {provider!r}")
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
        f'runner = "local"\n\n[routes.coding]\n{route}\n[routes.review]\n{route}'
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
    try:
        after = obtain_approval(plan_in(_DATA / "plan.toml"), yes=True)
        start_and_follow(after, detach=False, until=None)
    except Finished as finished:
        if finished.status:
            raise
    calls.tell(f"\n$ agentflowctl land\n{calls.data(calls.post('land', as_data=True))['line']}")
    if show_program:  # What a real agent wrote is run only inside the sandbox.
        sample = (repository / "sample.txt").read_text()
        argv = [sys.executable, "-B", "-m", "wordfreq"]
        output = subprocess.check_output(argv, cwd=repository, input=sample, text=True)
        calls.tell(f"\n$ python3 -m wordfreq < sample.txt\n{output.rstrip()}")


@contextmanager
def _tidy_daemon() -> Iterator[None]:
    """Leaves no root and no worker behind, and no daemon that was not there before."""
    from agentflowctl.autostart import answers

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
