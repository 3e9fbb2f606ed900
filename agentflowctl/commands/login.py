"""Signing agents in."""

import os
import shutil
import subprocess
from typing import Annotated

import typer

from agentflowctl import agents, calls, client
from agentflowctl.cli import command


@command("login", "claude")
def login(
    provider: Annotated[str, typer.Argument(metavar="PROVIDER", help=f"One of {agents.NAMES}.")],
) -> None:
    """Sign the agents' own home in. Your own login is neither used nor copied."""
    wanted = calls.fetch("login", {"provider": provider})
    if not shutil.which(provider):
        client.fail(f"{provider} is not on PATH: install it first.")
    done = subprocess.run(wanted["argv"], env=os.environ | wanted["env"], check=False)
    raise client.Finished(1 if done.returncode else 0)
