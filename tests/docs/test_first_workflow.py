"""Types the tutorial's commands, with the real Claude Code on a scripted model."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.daemon import PATIENCE, scratch_daemon, toml
from tests.support.model_server import ModelServer, Work
from tests.support.repos import Repo, write

TUTORIAL = Path(__file__).parents[2] / "docs" / "first-workflow.md"
FILES = {
    "greet.py": 'def greet(name):\n    return f"Hello, {name}"\n',
    "tests/test_greet.py": (
        "import unittest\nfrom greet import greet\n\n\nclass Greet(unittest.TestCase):\n"
        '    def test_it(self):\n        self.assertEqual(greet("A"), "Hello, A")\n'
    ),
}
EDITS = {
    "task": "sed -i.old 's/{name}/{name.strip()}/' greet.py && rm greet.py.old",
    "farewell": "echo 'def farewell(): pass' > farewell.py",
    "shout": "echo 'def shout(): pass' > shout.py",
    "docs": "echo farewell shout > USAGE.md",
}


def planned(name, title, path, check, *needs):
    row = {"id": "A1", "text": "It works", "check": check}
    return {"id": name, "title": title, "needs": needs, "writes": [path], "acceptance": [row]}


def model(request):
    if request.contract["task"] == "plan":
        tasks = [
            planned("farewell", "Add farewell()", "farewell.py", "python3 -c 'import farewell'"),
            planned("shout", "Add shout()", "shout.py", "python3 -c 'import shout'"),
            planned("docs", "Describe both", "USAGE.md", "test -s USAGE.md", "farewell", "shout"),
        ]
        plan = toml({"id": "words", "goal": "More words", "task": tasks})
        return Work(answer={"plan": plan, "remarks": ""})
    return Work([EDITS[request.contract["task"]]] * (request.contract["role"] == "coding"))


def steps():
    """Each command, with lines that its output must hold."""
    for block in re.findall(r"```console\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def test_the_tutorial_goes_from_init_to_land(tmp_path):
    repo = Repo.create(tmp_path / "greeter", FILES)
    repo.git("config", "user.name", "Owner")
    repo.git("config", "user.email", "owner@example.com")
    write(tmp_path, {"bin/agentflowctl": Path(sys.executable).with_name("agentflowctl")})

    with scratch_daemon() as daemon, ModelServer(model) as server:
        env = daemon.env | server.environment("claude")
        env["PATH"] += f"{os.pathsep}{tmp_path}/bin"

        def typed(command, keys=""):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": PATIENCE}
            argv = shlex.split(command)
            done = subprocess.run(argv, cwd=repo.path, env=env, input=keys, text=True, **options)
            assert done.returncode == 0 and "Warning" not in done.stdout, done.stdout
            print("$", command, "\n" + done.stdout)
            return done.stdout

        for command, shown in steps():
            output = typed(command, "y\n" * ("Approve? [y/N] y" in shown))
            assert not [line for line in shown if line.removesuffix("] y") not in output], output
        assert "is valid" in typed("agentflowctl plan check .agentflow/example-plan.toml")

    assert "name.strip()" in (repo.path / "greet.py").read_text()
    assert {"USAGE.md", "farewell.py", "shout.py"} <= set(repo.paths("main"))
    assert repo.git("branch", "--format=%(refname:short)") == "main"
