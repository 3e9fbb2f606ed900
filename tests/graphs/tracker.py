"""A real Beads workspace, and a `bd` in front of it that can be made to misbehave."""

import json
import shlex
import subprocess

from agentflowd.core.model import Plan
from agentflowd.core.plans.toml_reading import validated
from agentflowd.graphs.beads.bd import Bd
from agentflowd.graphs.beads.graph import BeadsGraph
from agentflowd.graphs.beads.lease import Holder
from agentflowd.graphs.beads.to_plan import read_root
from tests.support.tools import scratch_tool

FIRST = Holder("journal", 1, "first")


class StillClock:
    time = 1_800_000_000.0

    def now(self):
        return self.time


class Tracker:
    def __init__(self, checkout, folder, options):
        self.checkout, self.folder = checkout, folder
        self.workspace = checkout / ".beads"
        self.clock = StillClock()
        self.real = scratch_tool("bd")
        (folder / "bin").mkdir(parents=True)
        self.path = f"{folder}/bin:/usr/bin:/bin"
        self.behave()
        self("init", "--prefix=t", "--stealth", "--skip-agents", "--skip-hooks", *options)

    def __call__(self, *arguments, actor="owner"):
        """What the owner would type."""
        done = subprocess.run(
            [self.real, *arguments, f"--actor={actor}"],
            cwd=self.checkout,
            env={"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "BD_DISABLE_METRICS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def create(self, title, *options, parent=None, **settings):
        options += (f"--parent={parent}",) if parent else ()
        options += (f"--metadata={json.dumps({'agentflow': settings})}",) if settings else ()
        return self("create", title, "--silent", *options).strip()

    def gate(self, *options, parent=None):
        self("config", "set", "types.custom", "gate")  # Built in only from 1.0.
        return self.create("Sign-off", "--type=gate", *options, parent=parent)

    def show(self, name):
        return json.loads(self("show", name, "--json"))[0]

    def comments(self, name):
        return [comment["text"] for comment in json.loads(self("comments", name, "--json"))]

    def leases(self, name):
        return [label for label in self.show(name).get("labels", []) if "lease" in label]

    def behave(self, script=""):
        """Run these shell lines before each `bd` of ours. In them, `real` is the real one."""
        program, draft = self.folder / "bin/bd", self.folder / "draft"
        draft.write_text(
            f'#!/bin/sh\nreal() {{ {shlex.quote(str(self.real))} "$@"; }}\n'
            f"here={shlex.quote(str(self.folder))}\n"
            f'echo "$*" >>"$here/calls"\n{script}\nreal "$@"\n'
        )
        draft.chmod(0o755)
        draft.replace(program)

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def client(self):
        return Bd(self.workspace, self.path)

    async def read(self, root, known=()):
        return read_root(await self.client().everything(), root, self.workspace, known)

    async def plan(self, root):
        return validated(Plan, root, (await self.read(root)).document)

    async def graph(self, root, holder=FIRST):
        source = (await self.read(root)).source
        return BeadsGraph(self.client(), source, holder, self.clock)
