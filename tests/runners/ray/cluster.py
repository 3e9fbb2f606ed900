"""A real Ray cluster of a head and two nodes, in a network namespace that has only loopback."""

import importlib.util
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.daemon import SYSTEM_PATH, Daemon, eventually, toml, working_in
from tests.support.repos import write
from tests.support.tools import missing, system_tool

ADDRESS = "127.0.0.1:6379"
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Else Ray finds its own address by pointing a socket at a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
QUICK = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "200",
    "RAY_memory_monitor_refresh_ms": "0",  # It would count the other tests' memory too.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_HOLD_NAMESPACE = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS: up
print("up", flush=True)
sys.stdin.read()
"""


def end(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


class Member:
    """One machine of the cluster, with a home, a token file and variables of its own."""

    def __init__(self, cluster, name, *options):
        self.name, self.folder = name, cluster.folder / name
        self.home = self.folder / "home"
        self.env = {
            "PATH": f"{self.folder}/bin:{SYSTEM_PATH}",
            "HOME": str(self.folder / "user"),
            "AGENTFLOW_HOME": str(self.home),
            "LANG": "C.UTF-8",
            "RAY_AUTH_MODE": "token",
            "NODE": name,
        } | (QUIET | QUICK)
        write(self.folder, {"user/.ray/auth_token": cluster.token, "bin/.keep": ""})
        self._argv = [
            *(*cluster.enter, sys.executable, "-P", Path(__file__).with_name("start.py"), "start"),
            *("--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1"),
            *(f"--node-name={name}", "--object-store-memory=80000000", "--num-gpus=0"),
            # With no accelerator to look for, no metadata server is asked about one.
            f"--resources={json.dumps({'TPU': 0})}",
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
            *("--include-log-monitor=false", f"--temp-dir={self.folder}/ray", *options),
        ]

    def start(self):
        with open(self.folder / "log", "wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            env = self.env | {"PYTHONUNBUFFERED": "1"}
            self.process = psutil.Popen(self._argv, env=env, cwd=self.folder, **options)

    def await_start(self):
        log = self.folder / "log"
        eventually(lambda: "--block" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def actors(self):
        found = []
        for process in self.process.children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if "".join(process.cmdline()).startswith("ray::Actor") else []
        return found

    def workers(self):
        return working_in(self.home)

    def kill(self):
        """Ray's processes alone. The workers go on, as on a node that is cut off."""
        if self.process.poll() is None:
            raylets = [p for p in self.process.children() if p.name() == "raylet"]
            below = [child for raylet in raylets for child in raylet.children()]
            end([self.process, *self.process.children(), *below])
            self.process.wait()


class Cluster:
    def __init__(self, folder, enter, cpus):
        self.folder, self.enter, self.token = folder, enter, secrets.token_hex(32)
        head = ("--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false")
        self.head = Member(self, "head", *head, "--no-monitor")
        self.nodes = {
            name: Member(self, name, f"--address={ADDRESS}", f"--num-cpus={cpus}")
            for name in ("north", "south")
        }

    def admit(self, daemon: Daemon):
        """Before the daemon's start."""
        settings = {".config/agentflow/ray.toml": toml({"address": ADDRESS})}
        write(Path(daemon.env["HOME"]), settings | {".ray/auth_token": self.token})
        daemon.env |= QUIET
        daemon.prefix = self.enter

    def reservations(self):
        """How many placement groups Ray still holds, by its own account."""
        code = (
            f"import ray; ray.init({ADDRESS!r}); groups = ray.util.placement_group_table().values()"
            "\nprint(sum(group['state'] != 'REMOVED' for group in groups))"
        )
        argv = [*self.enter, sys.executable, "-c", code]
        done = subprocess.run(argv, env=self.head.env, cwd="/", capture_output=True, check=True)
        return int(done.stdout.split()[-1])


@contextmanager
def loopback_only():
    """Gives the words that run a program in the namespace."""
    user = ["--user"] * bool(os.getuid())
    mapping = ["--map-current-user", "--keep-caps"] if user else []
    argv = [system_tool("unshare"), "--net", *user, *mapping, sys.executable, "-c", _HOLD_NAMESPACE]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, text=True, **pipes) as holder:
        if not holder.stdout.readline():
            missing(f"Ray's tests need a network namespace: {holder.stderr.read()}")
        options = ("--net", *user, "--preserve-credentials", f"--target={holder.pid}")
        yield [system_tool("nsenter"), *options]


@contextmanager
def scratch_cluster(cpus=2):
    if not importlib.util.find_spec("ray"):
        missing("Ray is not installed: install agentflowd[ray]")
    # Short, for Ray's sockets, and not under /tmp, which the sandbox hides whatever we do.
    with loopback_only() as enter:
        folder = Path(tempfile.mkdtemp(prefix="ar", dir="/var/tmp"))
        cluster, started = Cluster(folder, enter, cpus), []
        try:
            for members in ([cluster.head], cluster.nodes.values()):
                for member in members:
                    member.start()
                    started.append(member)
                for member in members:
                    member.await_start()
            yield cluster
        finally:
            for member in reversed(started):
                member.kill()
                end(member.workers())
            subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
            shutil.rmtree(folder, ignore_errors=True)
