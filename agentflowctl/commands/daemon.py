"""Signing agents in, and stopping the daemon."""

import fcntl
import os
import shutil
import subprocess
from typing import Annotated

import typer

from agentflowctl import calls, client
from agentflowctl.cli import command


@command("login", "claude")
def login(
    provider: Annotated[str, typer.Argument(metavar="PROVIDER", help="claude, codex or copilot.")],
) -> None:
    """Sign the agents' own home in. Your own login is neither used nor copied."""
    wanted = calls.fetch("login", {"provider": provider})
    if not shutil.which(provider):
        client.fail(f"{provider} is not on PATH: install it first.")
    done = subprocess.run(wanted["argv"], env=os.environ | wanted["env"], check=False)
    raise client.Finished(1 if done.returncode else 0)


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
