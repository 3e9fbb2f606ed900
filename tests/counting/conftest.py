import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

from agentflowd import counting
from agentflowd.core.model.facts import Outcomes
from tests.support.tools import TOOLS

# The tests get an empty home, and these tools keep their toolchains in the real one.
HOMES = {
    name: os.environ.get(name, str(Path.home() / folder))
    for name, folder in {"RUSTUP_HOME": ".rustup", "CARGO_HOME": ".cargo"}.items()
}
TIMES = re.compile(r"\d+(\.\d+)? ?m?s\b|\(cached\)|duration_ms:? [\d.]+|\d\d:\d\d:\d\d")
THREADS = re.compile(r"(?<=' )\(\d+\)(?= panicked)")


def steady(output):
    # Jest names a time only if it is over 0 ms.
    return THREADS.sub("", TIMES.sub("", output)).replace(" ()\n", "\n")


@dataclass
class Ran:
    status: int
    output: str
    tests: Outcomes | None


class Project:
    def __init__(self, scratch):
        self.scratch = scratch
        self.top = scratch / "project"
        self.top.mkdir()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | HOMES
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GOCACHE": str(TOOLS / "go-cache"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "NO_COLOR": "1",
            "npm_config_update_notifier": "false",
        }

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(dedent(text).lstrip("\n"))

    def run(self, command, prefix="with space "):
        folder = Path(tempfile.mkdtemp(dir=self.scratch, prefix=prefix))
        done = self._shell(command, self.env | counting.prepare(folder, self.env))
        tests = counting.read(folder, self.top, self.top)
        return Ran(done.returncode, done.stdout + done.stderr, tests)

    def run_unchanged(self, command):
        """Also shows that the status and the output are those of a run without the hooks."""
        plain = self._shell(command, self.env)
        ran = self.run(command)
        assert steady(ran.output) == steady(plain.stdout + plain.stderr)
        assert ran.status == plain.returncode
        return ran

    def _shell(self, command, env):
        return subprocess.run(
            ["sh", "-c", command],
            cwd=self.top,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
