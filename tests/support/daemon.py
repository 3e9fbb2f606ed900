"""A real daemon with a scratch home, and a repository to give it plans for.

`project` shares one daemon with other tests, which saves its start. `own_project` has a daemon to
itself, to kill, restart or start with other variables (`project.daemon.env`, before first use).
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.repos import Repo, write

WORKER = Path(__file__).with_name("worker.py")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PATIENCE = 120
# Prints where a run's worktree really is, which `pwd` does not under bubblewrap.
WORKTREE = 'sed s,/.git$,, "$(git rev-parse --git-dir)/gitdir"'


def eventually(condition, patience=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def working_in(folder):
    """With their descendants, which bubblewrap shows the worktree at another path."""
    every = list(psutil.process_iter(["cwd", "cmdline", "ppid"]))
    found = [p for p in every if (p.info["cwd"] or "").startswith(f"{folder}/")]
    for parent in found:
        found += [p for p in every if p.info["ppid"] == parent.pid and p not in found]
    return found


def toml(value, top=True):
    if isinstance(value, dict):
        pairs = [f"{json.dumps(k)} = {toml(v, False)}" for k, v in value.items() if v is not None]
        return "\n".join(pairs) + "\n" if top else "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(toml(item, False) for item in value) + "]"
    return json.dumps(os.fspath(value) if isinstance(value, Path) else value, ensure_ascii=False)


def task(name, work=None, *, check="", review_script="", **fields):
    """By default it writes NAME.txt, which is its boundary and which its one row checks for."""
    script = f"echo {name} > {name}.txt" if work is None else work
    row = {"id": "A1", "text": "It is there", "check": check or f"test -f {name}.txt"}
    return {
        "id": name,
        "title": f"Make {name}",
        "prompt": f"<work>\n{script}\n</work>\n<review>\n{review_script}\n</review>",
        "writes": [f"{name}.txt"],
        "acceptance": [row if check is not None else row | {"check": None}],
    } | fields


class Daemon:
    def __init__(self, folder):
        self.folder, self.home, self.process = folder, folder / "home", None
        self.prefix = []  # A program that runs the daemon in its own place, such as nsenter.
        (folder / "user").mkdir()
        self.env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(folder / "user"),
            "AGENTFLOW_HOME": str(self.home),
            "LANG": "C.UTF-8",
            # So that a test's daemon asks this machine's logind for no sleep inhibitor.
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/no-bus",
        }
        self.socket = self.home / "run" / "agentflowd.sock"
        transport = httpx.HTTPTransport(uds=str(self.socket), verify=False)
        self.http = httpx.Client(
            transport=transport, base_url="http://agentflowd", timeout=PATIENCE
        )

    @property
    def key(self):
        return (self.home / "state" / "owner.key").read_text()

    @property
    def signed(self):
        return {"authorization": f"Bearer {self.key}"}

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text()

    def answers(self):
        with suppress(httpx.TransportError):
            return self.http.get("/v1/status/line").is_success
        return False

    def roots(self):
        return self.http.get("/v1/status").json()["roots"]

    def order(self, verb, root, **body):
        which = {"repo": os.path.dirname(root["repository"]), "root": root["id"]}
        self.http.post(f"/v1/{verb}", params=which, headers=self.signed, json=body)

    def retire_roots(self):
        for root in self.roots():
            self.order("cancel", root)
            self.order("clean", root, drop=[root["id"]])

    def start(self):
        with open(self.folder / "daemon.log", "ab") as log:
            self.process = subprocess.Popen(
                [*self.prefix, sys.executable, "-P", "-m", "agentflowd"],
                env=self.env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(lambda: self.answers() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def kill(self, signal=9):
        self.process.send_signal(signal)
        return self.process.wait(PATIENCE)

    def restart(self, signal=9):
        self.kill(signal)
        self.start()

    def close(self):
        """Ends the workers, then the daemon, whether a test or the client started it."""
        if (
            self.process
            and not self.answers()
            and self.process.poll() is not None
            and self.workers()
        ):
            self.start()
        if self.answers():
            for root in self.roots():
                self.order("cancel", root)
            self.http.post("/v1/shutdown", headers=self.signed)
            with open(self.home / "state" / "daemon.lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)
        if self.process:
            self.kill()
        for process in self.workers():
            with suppress(psutil.Error):
                process.kill()
        self.http.close()

    def workers(self):
        """The processes that this daemon left at work under its home."""
        return working_in(self.home)


class Project:
    def __init__(self, daemon, folder, files=None):
        self.daemon, self.folder = daemon, folder
        self.repo = Repo.create(folder / "repo", files or {"README.md": "A project\n"})
        self.signals, self.plan_file = folder / "signals", folder / "plan.toml"
        self.signals.mkdir()
        write(self.repo.path, {".git/info/exclude": ".agentflow/\n"})
        self.policy()

    @property
    def scripted_route(self):
        command = [os.path.realpath(sys.executable), "-IS", WORKER, f"signals={self.signals}"]
        return {"provider": "command", "command": command}

    def policy(self, *, reviewer=False, routes=None, sandbox=None, **keys):
        scripted = dict.fromkeys(("coding", "review")[: 1 + reviewer], self.scripted_route)
        opened = dict(sandbox or {})
        opened["writable"] = [self.signals, *opened.get("writable", [])]
        policy = keys | {"routes": scripted | (routes or {}), "sandbox": opened}
        write(self.repo.path, {".agentflow/policy.toml": toml(policy)})

    def plan(self, *tasks, **keys):
        self.plan_file.write_text(toml({"id": "goal", "goal": "Reach it", "task": tasks} | keys))
        return self.plan_file

    def ctl(self, *arguments, status=0, input=""):
        """Runs the real client, and gives its output. `status=None` accepts any exit status."""
        if not self.daemon.process:
            self.daemon.start()
        done = self.client(*arguments, input=input)
        assert status in (None, done.returncode), (
            done.stdout + done.stderr + self.daemon.log[-3000:]
        )
        return done.stdout + done.stderr

    def client(self, *arguments, input=""):
        argv = [sys.executable, "-P", "-m", "agentflowctl", *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(argv, cwd=self.repo.path, env=self.daemon.env, input=input, **options)

    def get(self, path, **query):
        return self.daemon.http.get(f"/v1/{path}", params={"repo": str(self.repo.path)} | query)

    def post(self, path, /, *, refused=None, **body):
        """Calls the API, which is quicker than the client. `refused` names the expected error."""
        if not self.daemon.process:
            self.daemon.start()
        reply = self.daemon.http.post(
            f"/v1/{path}",
            params={"repo": str(self.repo.path)},
            headers=self.daemon.signed,
            json=body,
        )
        assert reply.json().get("error") == refused, reply.text + self.daemon.log[-3000:]
        return reply.json()

    def approve(self, *tasks, refused=None, **keys):
        text = self.plan(*tasks, **keys).read_text()
        return self.post("approve", plan=text, path=self.daemon.env["PATH"], refused=refused)

    def start(self, *tasks, **keys):
        self.approve(*tasks, **keys)
        self.post("start")

    def run(self, *tasks, **keys):
        """Approve, start and wait. Gives the root's status."""
        self.start(*tasks, **keys)
        return self.wait()

    def wait(self):
        earlier = len(self.daemon.log)

        def at_rest():
            status = self.get("wait", timeout=5).json()["roots"][0]
            assert "Traceback" not in self.daemon.log[earlier:], self.daemon.log[earlier:]
            return status["state"] != "RUNNING" and status

        return eventually(at_rest)

    def status(self):
        return self.get("status").json()["roots"][-1]

    def states(self):
        return {task["id"]: task["state"] for task in self.status()["tasks"]}

    def reasons(self):
        return [request["reason"] for request in self.status()["requests"]]

    def events(self, kind=None):
        found = map(json.loads, self.get("events").text.splitlines())
        return [event for event in found if kind in (None, event["type"])]

    def staged(self, path=None, root="goal"):
        """A file of the staging branch, or all its paths."""
        branch = f"agentflow/{root}"
        return self.repo.show(branch, path) if path else self.repo.paths(branch)

    def signal(self, name):
        (self.signals / name).touch()

    def signalled(self, name):
        """Waits for a worker's `signal NAME`, and gives what it wrote."""
        eventually((self.signals / name).exists)
        return (self.signals / name).read_text()


@contextmanager
def scratch_daemon():
    # Short, since a socket's path is limited to about 100 bytes.
    folder = Path(tempfile.mkdtemp(prefix="af", dir="/tmp")).resolve()
    daemon = Daemon(folder)
    try:
        yield daemon
    finally:
        daemon.close()
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


class SharedDaemon(ExitStack):
    """Lent to one test after another, and replaced if one leaves a root that others would see."""

    _daemon = None

    @contextmanager
    def lent(self):
        daemon, self._daemon = self._daemon, None
        if not daemon:
            self.close()
            daemon = self.enter_context(scratch_daemon())
            daemon.start()
        yield daemon
        daemon.retire_roots()
        if not daemon.roots():
            self._daemon = daemon


@pytest.fixture(scope="session")
def shared_daemon():
    with SharedDaemon() as shared:
        yield shared


@pytest.fixture
def project(shared_daemon, tmp_path):
    with shared_daemon.lent() as daemon:
        yield Project(daemon, tmp_path)


@pytest.fixture
def own_project(tmp_path):
    with scratch_daemon() as daemon:
        yield Project(daemon, tmp_path)
