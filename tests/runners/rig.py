"""A real runner on a scratch repository."""

import itertools
import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from agentflowd.core.common import Refusal
from agentflowd.core.model import Policy, Route
from agentflowd.places import Home
from agentflowd.ports import Check, Job, Placement, Site
from agentflowd.runners.local import LocalRunner
from agentflowd.runners.machine import Machine
from tests.support.daemon import working_in
from tests.support.tools import missing

PATH = "/usr/local/bin:/usr/bin:/bin"
# Far below any flood of the tests'. The wrapper's usual size is the benchmark's to show.
WRAPPER_BYTES = 40_000_000
# A child that ignores SIGTERM, and a grandchild in a new session.
STUBBORN = """
(trap '' TERM; echo > a; exec sleep 600) &
(setsid sh -c 'echo > b; exec sleep 600' &)
until [ -e a ] && [ -e b ]; do sleep 0.01; done; echo ready;
"""


class Rig:
    def __init__(self, top):
        self.top = top
        self.home = Home(top / "home")
        self.repo = top / "repo"
        self.repo.mkdir()
        self.git("init", "-q", "-b", "main")
        self.base = self.commit({"README": "hello\n"})
        self.policy = {}
        self.path = PATH
        self._names = (f"L{n}" for n in itertools.count(1))

    def git(self, *args):
        identity = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.repo, text=True).strip()

    def commit(self, files):
        for name, content in files.items():
            if content is None:
                (self.repo / name).unlink()
            else:
                write(self.repo / name, content)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "HEAD")

    def site(self, key="root"):
        return Site(
            key=key,
            git_dir=str(self.repo / ".git"),
            checkout=str(self.repo),
            base=self.base,
            path=self.path,
            policy=Policy(**self.policy),
        )

    def open(self, machine):
        self.machine = machine
        self.runner = LocalRunner(self.home, self.site(), machine)

    def approve(self, files=None, sandbox=None, **policy):
        if files:
            self.base = self.commit(files)
        self.policy |= policy | {"sandbox": self.policy.get("sandbox", {}) | (sandbox or {})}
        self.runner.site = self.site()

    async def confine(self, mode):
        try:
            await self.machine.sandbox(mode)
        except Refusal as refusal:
            missing(refusal.message)
        self.mode = mode
        self.approve(sandbox={"mode": mode})

    async def job(self, script, env=(), despite_setup=False, **fields):
        """A prepared launch of a shell script, or of a command line."""
        name = next(self._names)
        self.bench = await self.runner.prepare(
            Placement(launch=name, start=self.base, base=self.base, despite_setup=despite_setup)
        )
        command = ("sh", "-c", script) if isinstance(script, str) else script
        defaults = {
            "launch": name,
            "run": 1,
            "role": "coding",
            "route": Route(provider="command", command=command, env=env),
            "base": self.base,
            "contract": json.dumps({"task": name}),
            "prompt": "Do it.",
            "answer_schema": {},
            "home": name,
            "session": "00000000-0000-4000-8000-000000000000",
            "timeout": 120,
        }
        return Job(**defaults | fields)

    async def work(self, script, **fields):
        self.last = await self.job(script, **fields)
        return await self.runner.run(self.last)

    async def start(self, job, word="ready"):
        """Leave it running, as a daemon that stops would, once it has printed the word."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.runner.run, job)
            await until(lambda: self.runner.activity(job.launch) == word)
            tasks.cancel_scope.cancel()

    async def collect(self, job=None):
        launch = (job or self.last).launch
        return await self.runner.collect(launch, f"refs/agentflow/root/{launch}", [self.base])

    async def check(self, command, commit=None, base=None, **fields):
        return await self.runner.check(
            Check(commit=commit or self.base, base=base or self.base, command=command, **fields)
        )

    async def log(self, job, follow=False):
        return "".join([t async for t in self.runner.log(job.launch, follow=follow, raw=False)])

    def worktree(self, pool="workers", number=0):
        return self.home.root_work("root") / pool / str(number)

    def inbox(self, job):
        return self.runner.launch(job.launch).inbox

    def wrapper(self, job):
        started = self.runner.launch(job.launch).run_folder(job.run) / "started"
        return psutil.Process(int(started.read_text()))

    def processes(self):
        return processes_under(self.home.work)


def require(mode):
    """Skips where a daemon would have no such sandbox."""

    async def probe(folder):
        async with Machine(Home(Path(folder))) as machine:
            await machine.sandbox(mode)

    with tempfile.TemporaryDirectory() as folder:
        try:
            anyio.run(probe, folder)
        except Refusal as refusal:
            missing(refusal.message)
    return mode


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if content.startswith("#!"):
        path.chmod(0o755)
    return path


def processes_under(folder):
    """Every worker and check of a home, but not the daemon's git."""
    found = []
    for process in working_in(folder):
        with suppress(psutil.Error):
            found += [process] if "AGENTFLOW_SLOT" in process.environ() else []
    return found


def release(fifo):
    """Let a worker go on that is reading this FIFO."""
    return anyio.to_thread.run_sync(lambda: os.close(os.open(fifo, os.O_WRONLY)))


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)
