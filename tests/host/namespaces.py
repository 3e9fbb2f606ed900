"""Throw-away namespaces: a user manager, or a small disk, that the machine never sees."""

import os
import shlex
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.daemon import eventually
from tests.support.tools import missing, system_tool

BOOT = """
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd/system /run/user/0
XDG_RUNTIME_DIR=/run/user/0 /lib/systemd/systemd --user --log-target=console &
"""


class Inside:
    def __init__(self, pid, flags):
        self._enter = [system_tool("nsenter"), *flags, "-t", str(pid), "--"]
        self._root = f"/proc/{pid}/root"

    def path(self, path):
        """How a path in there is reached from out here."""
        return Path(f"{self._root}{path}")

    def run(self, *command, env=None):
        argv = [*self._enter, *map(str, command)]
        return subprocess.run(argv, env=env, input="", capture_output=True, text=True, timeout=120)

    def systemctl(self, *arguments):
        env = {"XDG_RUNTIME_DIR": "/run/user/0"}
        return self.run(system_tool("systemctl"), "--user", *arguments, env=env).stdout.strip()

    def ctl(self, project, *arguments, status=0, **variables):
        """Runs the real client, and gives its output."""
        client = [sys.executable, "-P", "-m", "agentflowctl", *arguments]
        done = self.run(*client, "--root", project.repo.path, env=project.daemon.env | variables)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


@contextmanager
def namespaces(setup, environment, kinds=(), before=""):
    """With an empty /run. Leaving ends every process in them."""
    if sys.platform != "linux" or os.geteuid():
        missing("needs root on Linux, for namespaces")
    flags = ["--mount", "--pid", *kinds]
    inner = f"set -e\nmount -t tmpfs -o mode=755 tmpfs /run\n{setup}\necho ready\nread -r _"
    outer = f'{before}\nexec {system_tool("unshare")} {" ".join(flags)} -f --mount-proc sh -c "$0"'
    with subprocess.Popen(
        ["/bin/sh", "-ec", outer, inner],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"HOME": environment["HOME"], "PATH": "/usr/bin:/bin"},
    ) as holder:
        if holder.stdout.readline() != b"ready\n":
            missing("cannot make namespaces here")
        [first] = psutil.Process(holder.pid).children()
        yield Inside(first.pid, flags)


@contextmanager
def user_manager(environment):
    """A real `systemd --user`, with its own /run, cgroup, network and process ids."""
    system_tool("systemctl")
    mounts = [m.mountpoint for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2"]
    if not mounts or not os.access(mounts[0], os.W_OK):
        missing("needs a writable cgroup2")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    group = Path(mounts[0] + own, f"agentflow-test-{uuid.uuid4().hex[:8]}")
    group.mkdir()
    join = f"echo $$ >{shlex.quote(str(group / 'cgroup.procs'))}"
    try:
        with namespaces(BOOT, environment, ["--net", "--cgroup", "--ipc"], join) as inside:
            eventually(lambda: inside.systemctl("is-active", "default.target") == "active")
            yield inside
    finally:
        eventually(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
