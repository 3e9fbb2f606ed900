import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.daemon import task
from tests.support.repos import write

TOP = Path(__file__).parents[2]
PARROT = """
from agentflowd.core.model.route_rules import RouteRules
from agentflowd.providers.agent import Agent
from agentflowd.providers.base import Invocation


class Parrot(Agent):
    name = "parrot"
    rules = RouteRules(model="polly-2", options="--model", variables="PARROT_HOME")
    transcript, login_file = "{}.log", "token"
    login_variables = first_env = ("PARROT_KEY",)
    skills, finds_shared_skills = (".parrot/skills",), False

    def hosts(self, route, named):
        return ["parrot.test"]

    def launch(self, job, folders, environment):
        return Invocation(("parrot",))

    def attach(self, route, session, folders, environment):
        return Invocation(("parrot",))

    def login(self, login):
        return self.sign_in(login, 'echo Pretty Polly; : >"$1"', "PARROT_HOME")

    def read(self, event, reading, job, now):
        pass

    def describe(self, event):
        return None


AGENT = Parrot()
"""


def test_one_new_file_is_a_new_agent(own_project, tmp_path):
    project, source = own_project, tmp_path / "source"
    for package in ("agentflowd", "agentflowctl"):
        shutil.copytree(TOP / package, source / package)
    (source / "docs").mkdir()
    write(source, {"agentflowd/providers/parrot.py": PARROT})
    worker = " ".join(map(str, project.scripted_route["command"]))
    write(tmp_path, {"bin/parrot": f"#!/bin/sh\nexec {worker}\n"})
    (tmp_path / "bin/parrot").chmod(0o755)
    env = project.daemon.env
    env |= {"PYTHONPATH": str(source), "PATH": f"{tmp_path}/bin{os.pathsep}{env['PATH']}"}
    subprocess.run([sys.executable, TOP / "tests/support/generate.py"], env=env, check=True)
    (project.repo.path / ".agentflow/policy.toml").unlink()

    assert "parrot is not signed in" in project.ctl("init", "--provider", "parrot")
    assert "Pretty Polly" in project.ctl("login", "parrot")
    assert ".parrot/skills/agentflow" in project.ctl("install", "--dry-run")
    assert '"parrot"' in project.ctl("schema", "policy")
    assert 'model = "polly-2"' in (project.repo.path / ".agentflow/policy.toml").read_text()

    route = {"provider": "parrot", "model": "polly-2", "effort": "low"}
    project.policy(routes={"coding": route}, sandbox={"readable": [TOP / "tests"]})
    assert project.run(task("a"))["state"] == "GOAL_COMPLETE"
