import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from agentflowd.core.plans.drafting import ROUNDS
from tests.support.daemon import eventually, task, toml
from tests.support.model_server import ModelServer, Work


def plan_text(*tasks, id="drafted"):
    return toml({"id": id, "goal": "Reach it", "task": tasks})


def plain_task(name, **fields):
    return task(name, **fields) | {"prompt": f"Make {name}"}


def drafter(*plans, script=""):
    """The goal holds the scripted worker's shell. It gives these plans in turn, and says in its
    remarks what the script printed."""
    program = (
        "import json, os, sys; plans = sys.argv[2:]\n"
        "plan = plans[min(int(os.environ['ATTEMPT']), len(plans)) - 1]\n"
        "print(json.dumps({'plan': plan, 'remarks': sys.argv[1]}))"
    )
    python = shlex.join([os.path.realpath(sys.executable), "-c", program])
    return f'<work>answer "$({python} "$(:; {script})" {shlex.join(plans)})"</work>'


def draft(project, goal, *options, status=0, input=""):
    done = project.client("plan", "draft", goal, "--json", *options, input=input)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("agent", ["claude", "codex"])
@pytest.mark.thorough
def test_a_real_agent_reads_but_cannot_write_and_mends_its_faults(own_project, agent):
    project, sound = own_project, plan_text(plain_task("a"))

    def script(request):
        plan = sound if "unknown task 'nope'" in request.prompt else faulty
        return Work(["cat README.md; touch new"], answer={"plan": plan, "remarks": "One will do"})

    faulty = plan_text(plain_task("a", needs=["nope"]))
    with ModelServer(script) as server:
        project.daemon.env |= server.environment(agent)
        project.policy(routes={"coding": server.route(agent)}, setup="false")
        output = project.ctl("plan", "draft", "Make a", "--try-for", 0)

    assert (project.repo.path / "plan.toml").read_text() == sound
    assert "One will do" in output and "agentflowctl run plan.toml" in output
    last = server.requests[-1]
    assert last.resumed and "A project" in last.outputs[1]
    assert "Read-only" in last.outputs[1] or "Permission denied" in last.outputs[1]
    assert not project.get("status").json()["roots"]


def test_faults_go_back_a_bounded_number_of_times_and_no_file_is_replaced(project):
    mine = project.repo.path / "plan.toml"
    mine.write_text("mine")
    goal = drafter("not toml", plan_text(plain_task("a", skills=["absent"])))

    found = draft(project, goal, "-o", "plan.toml", "--yes", status=1)

    assert found["rounds"] == ROUNDS and "absent" in found["faults"][0]
    assert mine.read_text() == "mine" and found["file"] == "plan-2.toml"


@pytest.mark.thorough
def test_a_new_plan_cannot_take_a_roots_id_and_a_revision_sees_where_the_root_stands(project):
    project.run(
        task("a"), task("b", 'answer \'{"outcome": "blocked", "question": "Which tone?"}\'')
    )
    before, revised = project.plan_file.read_text(), plan_text(plain_task("c"), id="goal")

    goal = drafter(plan_text(plain_task("c"), id="goal"), plan_text(plain_task("c")))
    assert draft(project, goal, "--try-for", "0")["rounds"] == 2

    goal = drafter(plan_text(plain_task("c")), revised, script='cat a.txt "$HANDOFF"')
    found = draft(project, goal, "--revise", project.plan_file, "--try-for", "0")

    assert found["rounds"] == 2 and "was refused\n\n```\nid: must stay 'goal'" in found["remarks"]
    assert found["remarks"].startswith("a\n")  # It works on what has landed.
    assert "a is done" in found["remarks"] and "R1: " in found["remarks"]
    assert project.plan_file.read_text() == before
    assert project.plan_file.with_name("plan-2.toml").read_text() == revised

    goal = drafter(revised)
    draft(project, goal, "--revise", project.plan_file, "--try-for", "0", input="y\n")
    assert project.plan_file.read_text() == revised
    assert project.states() == {"a": "done", "b": "blocked"}

    assert draft(project, goal, "--revise", project.plan_file, "--try-for", "0")["file"] is None


def test_an_agent_that_gives_nothing_is_reported_with_its_last_words(project):
    found = draft(project, "<work>echo No idea; exit 3</work>", status=1)

    assert "gave no result (exit status 3)" in found["message"] and "No idea" in found["message"]


@pytest.mark.parametrize("ended", ["client", "daemon"])
@pytest.mark.sample("client")
def test_ending_the_client_or_the_daemon_ends_the_agent(request, ended):
    project = request.getfixturevalue("project" if ended == "client" else "own_project")
    if not project.daemon.process:
        project.daemon.start()
    argv = [sys.executable, "-m", "agentflowctl", "plan", "draft", "<work>sleep 987</work>"]

    def drafting():
        return any(p.info["cmdline"] == ["sleep", "987"] for p in project.daemon.workers())

    with subprocess.Popen(argv, cwd=project.repo.path, env=project.daemon.env) as client:
        try:
            eventually(drafting)
            if ended == "daemon":
                project.daemon.kill(signal.SIGTERM)
        finally:
            client.kill()

    eventually(lambda: not drafting())
    eventually(lambda: len(project.repo.git("worktree", "list").splitlines()) == 1)
