"""A real daemon from an installed copy, and repositories whose workers keep time."""

import itertools
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import psutil

from tests.support.daemon import Daemon, Project, eventually

CHECKOUT = Path(__file__).parents[2]
WORKER = Path(__file__).with_name("worker.bash")
FOR_EVER = "sleep 3600"


def task(name, *, check="true", **fields):
    """Its check fails without the work, so it is proven."""
    row = {"id": "A1", "text": "It holds", "check": f"{check}; test -f {name}.txt"}
    return {"id": name, "prompt": "Work", "writes": [f"{name}.txt"], "acceptance": [row]} | fields


def names(count, prefix="t"):
    return [f"{prefix}{number}" for number in range(count)]


def chain(ids):
    return [task(name, needs=ids[max(0, at - 1) : at]) for at, name in enumerate(ids)]


def install(folder):
    """The folder of programs of a normal install. An editable one starts more slowly."""
    python = folder / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    installer = [python, "-m", "pip", "install"]
    if uv := shutil.which("uv"):
        installer = [uv, "pip", "install", "--compile-bytecode", "--no-cache", "--python", python]
    subprocess.run([*installer, "-q", "-c", CHECKOUT / "constraints.txt", CHECKOUT], check=True)
    return python.parent


@dataclass(frozen=True)
class Bench:
    programs: Path
    peers: Path
    quick: bool = False
    keep: bool = False

    def size(self, full, quick=1):
        return quick if self.quick else full

    def peer(self, name):
        return path if (path := self.peers / "bin" / name).exists() else None

    @contextmanager
    def daemon(self, adapt_variables=None):
        with ExitStack() as stack:
            if self.keep:
                print(f"Kept: {(folder := tempfile.mkdtemp(prefix='af', dir='/tmp'))}", flush=True)
            else:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="af", dir="/tmp"))
            daemon = TimedDaemon(Path(folder).resolve(), self.programs)
            stack.callback(daemon.close)
            if adapt_variables:
                adapt_variables(daemon.env)
            daemon.start()
            yield daemon


class TimedDaemon(Daemon):
    def __init__(self, folder, programs):
        super().__init__(folder)
        self.programs, self._numbers = programs, itertools.count()

    def start(self):
        """Returns within a millisecond of the first answer."""
        with open(self.folder / "daemon.log", "ab") as log:
            argv = [self.programs / "agentflowd"]
            self.process = subprocess.Popen(argv, env=self.env, cwd="/", stdout=log, stderr=log)
        while True:
            try:
                return self.request("status/line")
            except (FileNotFoundError, ConnectionError):
                assert self.process.poll() is None, self.log
                time.sleep(0.001)

    def request(self, path, key=None, **query):
        """One call on a connection of its own, with no HTTP library in the figure."""
        signed = f"Authorization: Bearer {key}\r\nContent-Length: 0\r\n" if key else ""
        head = f"{'POST' if key else 'GET'} /v1/{path}?{urlencode(query)} HTTP/1.1\r\n{signed}"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.sendall(f"{head}Host: agentflowd\r\nConnection: close\r\n\r\n".encode())
            reply = b"".join(iter(lambda: connection.recv(1 << 20), b""))
        assert reply.startswith(b"HTTP/1.1 200"), reply
        return reply

    def scratch(self):
        (folder := self.folder / f"p{next(self._numbers)}").mkdir()
        return folder

    def project(self, files=None, **policy):
        project = TimedProject(self, self.scratch(), files)
        project.policy(**policy)
        return project

    @property
    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


class TimedProject(Project):
    @property
    def scripted_route(self):
        return {"provider": "command", "command": self.worker}

    @property
    def worker(self):
        return ["bash", str(WORKER), f"stage={self.signals}"]

    def script(self, scripts):
        """What each of these tasks' workers does, beside writing its file."""
        for name, script in scripts.items():
            (self.signals / f"{name}.sh").write_text(script)

    def moment(self, name, what):
        """When the task's last worker `began` or `ended`."""
        return float((self.signals / f"{name}.{what}").read_text())

    def hand_offs(self, ids):
        pairs = itertools.pairwise(ids)
        return [(self.moment(b, "began") - self.moment(a, "ended")) * 1000 for a, b in pairs]

    def await_workers(self, ids):
        eventually(lambda: all((self.signals / f"{name}.began").exists() for name in ids))

    def complete(self, *tasks, **keys):
        self.start(*tasks, **keys)
        status = self.rest()
        assert status["state"] == "GOAL_COMPLETE", json.dumps(status["requests"]) + self.daemon.log
        return status

    def rest(self):
        return self.daemon.http.get(
            "/v1/wait", params={"repo": str(self.repo.path)}, timeout=None
        ).json()["roots"][0]

    def retire(self):
        self.post("cancel")
        self.post("clean", drop=["goal"])

    def client(self, *arguments, input=""):
        argv = [self.daemon.programs / "agentflowctl", *arguments]
        options = {"capture_output": True, "text": True, "input": input}
        return subprocess.run(argv, cwd=self.repo.path, env=self.daemon.env, **options)
