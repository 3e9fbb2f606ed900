"""Starts a test's daemon as an ordinary user, when the tests run as root."""

import os
import stat
import subprocess
import sys
from pathlib import Path

from tests.support.tools import system_tool

NOBODY = 65534


def start_as_ordinary_user(daemon):
    """All that the daemon needs must be in its folder by now."""
    if os.getuid():
        return daemon.start()
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", daemon.folder], check=True)
    # Python and the sources may lie in a folder that only root can enter. The daemon gets a view
    # of the machine in which such a folder holds nothing else, and is open.
    needed = sorted(
        {Path(p).resolve() for p in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])}
    )
    closed = {
        p for path in needed for p in (path, *path.parents) if not p.stat().st_mode & stat.S_IXOTH
    }
    argv = [system_tool("bwrap"), "--dev-bind", "/", "/", "--die-with-parent"]
    for folder in sorted(closed):
        argv += ["--tmpfs", folder]
    for path in needed:
        for parent in reversed(path.parents):
            argv += ["--dir", parent]
        for shown in path.iterdir() if path in closed else [path]:
            argv += ["--ro-bind", shown, shown]
    argv += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    daemon.prefix = argv
    return daemon.start()
