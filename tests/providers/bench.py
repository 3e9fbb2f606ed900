"""Runs a provider's real CLI against the scripted model, without the daemon or a sandbox."""

import json
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from uuid import uuid4

import psutil

from agentflowd.core.model import Route
from agentflowd.ports import Job
from agentflowd.providers import provider
from agentflowd.providers.base import Folders

SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string"}, "question": {"type": ["string", "null"]}},
    "required": ["task", "question"],
    "additionalProperties": False,
}


def job_for(route, **changes):
    job = Job(
        launch="L1",
        run=1,
        role="coding",
        route=route,
        base="0" * 40,
        contract='{"task": "greet"}',
        prompt="Greet the world.",
        answer_schema=SCHEMA,
        home="greet",
        session=str(uuid4()),
        timeout=60,
    )
    return job.model_copy(update=changes)


def folders_in(top, cache):
    own = {name: top / name for name in ("worktree", "inbox", "files", "home", "login")}
    for folder in own.values():
        folder.mkdir()
    return Folders(**own, seen_as=own["worktree"], cache=cache)


class Bench:
    def __init__(self, name, server, top, cache):
        self.provider = provider(name)
        self.route = Route(**server.route(name))
        self.top = top
        self.folders = folders_in(top, cache)
        self.log = top / "output"
        self.environment = server.environment(name) | {
            "HOME": str(top),
            "TMPDIR": str(top),
            "AGENTFLOW_CONTRACT": str(self.folders.files / "contract.json"),
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        self.runs = 0

    def move_worktree(self):
        moved = self.top / "another worktree é"
        self.folders = replace(self.folders, worktree=moved, seen_as=moved)
        self.folders.worktree.mkdir()

    @contextmanager
    def started(self, **changes):
        """The running CLI. What is left of it at the end is killed."""
        self.runs += 1
        self.job = job_for(self.route, run=self.runs, **changes)
        (self.folders.files / "contract.json").write_text(self.job.contract)
        (self.top / "prompt").write_text(self.job.prompt)
        self.invocation = self.provider.launch(self.job, self.folders, self.environment)
        with (self.top / "prompt").open() as prompt, self.log.open("wb") as log:
            process = psutil.Popen(
                self.invocation.argv,
                env=self.environment | self.invocation.env,
                cwd=self.folders.worktree,
                stdin=prompt,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            yield process
        finally:
            if process.poll() is None:
                for each in (process, *process.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                process.wait()

    def run(self, **changes):
        with self.started(**changes) as process:
            process.wait(120)
        return self.observe("exited")

    def observe(self, ending):
        return self.provider.observe(
            self.job, self.folders, self.lines(), ending=ending, now=time.time()
        )

    def lines(self):
        return self.log.read_bytes().splitlines(keepends=True)

    def transcript(self):
        found = self.folders.home.glob(self.provider.transcript.format("*"))
        return b"".join(path.read_bytes() for path in found)

    def marked(self, marker):
        pattern = getattr(self.invocation.markers, marker).encode()
        return sum(bool(re.search(pattern, line[:4096])) for line in self.lines())

    def rendered(self):
        return "\n".join(filter(None, map(self.provider.render, self.lines())))


def answer_of(observed):
    assert observed.answer, observed
    return json.loads(observed.answer)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
