"""Prints the names of the variables that a service should get from the shell that installs it.

`service install` runs this as a program, since it must work while no daemon can start.
"""

import os
import sys
from contextlib import suppress

from agentflowd.core.common import Refusal
from agentflowd.core.model import Policy
from agentflowd.ports import Site
from agentflowd.runners import caches, environment, settings
from agentflowd.supervisor.operations.approve import read_policy
from agentflowd.workspace.discovery import discover

_SET_BY_THE_MANAGER = {"HOME", "USER", "LOGNAME", "SHELL", "PATH"}
# Runs do not get these, but the daemon finds the owner's settings and downloads by them.
_PLACES = {*settings.VARIABLES, *caches.DOWNLOADS, "AGENTFLOW_HIDDEN"}


def wanted(folder: str) -> set[str]:
    found, policy = discover(folder), Policy()
    with suppress(Refusal):  # `doctor` reports a faulty policy, and each variable that is missing.
        policy = read_policy(found.top if found else folder)
    site = Site(key="", git_dir="", checkout="", base="", path="", policy=policy)
    # Workers get no proxy whose address holds a password, but the daemon itself needs it.
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    passed = environment.inherited(site, (*environment.named_by(policy), *proxies))
    return (passed.keys() - _SET_BY_THE_MANAGER) | (_PLACES & os.environ.keys())


if __name__ == "__main__":
    print(*wanted(sys.argv[1]))
