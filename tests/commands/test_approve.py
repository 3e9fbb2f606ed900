import json
import os
import subprocess
import sys

import pytest

from tests.support.daemon import Project, task
from tests.support.repos import Repo, write


def faults(project, *tasks, **keys):
    text = project.plan(*tasks, **keys).read_text()
    found = project.post("plans/check", plan=text, path="", refused="invalid-plan")
    return found["message"].splitlines()


def test_plan_check_names_every_fault_with_its_place(project):
    plan = project.plan(
        task("a", needs=["b"]),
        task("b", needs=["a"]),
        task("c", needs=["bakcoff"]),
        task("backoff", route="fast"),
        task("backoff"),
        task("../up", writes=["x"]),
        task("d", write=["x"], timeout="soon"),
    )

    output = project.ctl("plan", "check", plan, status=1)

    for fault in (
        "task 'a', needs: dependency cycle: a needs b needs a",
        "task 'c', needs: unknown task 'bakcoff'; did you mean 'backoff'?",
        "task 'backoff', route: missing route 'fast'",
        "task 'backoff': duplicate id",
        "task '../up', id: '../up' is unsafe in a git ref or a path",
        "task 'd', write: is an unknown key; the nearest valid one is 'writes'",
        "task 'd', timeout: 'soon' is no duration",
    ):
        assert f"{plan}: {fault}" in output
    assert len(output.splitlines()) == 7


@pytest.mark.parametrize("name", ["a b", "-a", "a.lock", "a..b", "a/b", "é", "a" * 65, ""])
def test_an_id_that_is_unsafe_in_a_ref_or_a_path_is_refused(project, name):
    [fault] = faults(project, task("a"), id=name)

    assert fault.startswith("plan: id: ") and "unsafe" in fault


def test_an_unknown_policy_key_names_its_place_and_the_nearest_valid_one(project):
    project.policy(routes={"fast": {"provider": "claude", "modle": "x"}}, limits={"timeuot": 3})

    found = [fault.partition("policy.toml: ")[2] for fault in faults(project, task("a"))]

    assert found == [
        "routes, fast, modle: is an unknown key; the nearest valid one is 'model'",
        "limits, timeuot: is an unknown key; the nearest valid one is 'timeout'",
    ]


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"permissions": ["hosted_mutation"]}, "hosted_mutation is not granted"),
        ({"check": None}, "missing route 'review'"),
        ({"writes": ["../x"]}, "leaves the repository"),
        ({"needs": "b"}, "needs: must be a list"),
        ({"parent": "a"}, "dependency cycle"),
        ({"title": "", "prompt": ""}, "prompt: is missing"),
    ],
)
def test_a_faulty_task_gets_one_message(project, fields, fault):
    [found] = faults(project, task("a", **fields))

    assert found.startswith("plan: task 'a'") and fault in found


def test_a_right_model_in_the_wrong_role_is_refused(project):
    project.policy(routes={"coding": project.scripted_route | {"roles": ["review"]}})

    assert "may not take the role 'coding'" in faults(project, task("a"))[0]


def test_a_file_that_is_no_toml_or_no_text_names_the_cause(project):
    project.plan_file.write_text('id = "a"\ngoal = “b”\n')
    assert "line 2" in (output := project.ctl("approve", project.plan_file, status=1))
    assert "curly quotes" in output and "Traceback" not in output

    project.plan_file.write_text('id = "a"', "utf-16")
    assert "not UTF-8" in project.ctl("approve", project.plan_file, status=1)
    assert "No such file" in project.ctl("approve", "absent.toml", status=1)


def test_the_users_policy_supplies_what_the_repositorys_leaves_out(own_project):
    user = "max_workers = 7\nverify = 'true'\n[limits]\nlaunch_multiplier = 5\nsilence = 9\n"
    write(own_project.daemon.env["HOME"], {".config/agentflow/policy.toml": user})
    own_project.policy(max_workers=3, limits={"silence": "1m"})
    text = own_project.plan(task("a")).read_text()

    shown = own_project.post("plans/preview", plan=text, path=os.defpath)

    policy = shown["policy"]
    assert (policy["max_workers"], policy["verify"], shown["cap"]) == (3, "true", 5)
    assert policy["limits"]["silence"] == 60


def test_approval_shows_the_terms_and_asks(project):
    project.policy(permissions={"push": True})
    write(project.repo.path, {"README.md": "Not committed"})
    plan = project.plan(task("a"))

    output = project.ctl("approve", plan, input="n\n", status=1)

    for shown in ("writes a.txt", "$ test -f a.txt", "permissions  push", "launch cap   2"):
        assert shown in output
    assert str(project.signals) in output and "Uncommitted changes are left out" in output
    assert project.get("status").json() == {"roots": []}
    assert project.ctl("approve", plan, input="y\n").count("goal APPROVED 0/1") == 1
    assert project.staged("README.md") == "A project"


def test_approving_the_same_plan_again_changes_nothing(project):
    project.approve(task("a"))
    events = project.events()
    project.repo.commit({"later.txt": ""})

    assert not project.approve(task("a"))["changed"]
    assert project.events() == events


def test_an_edit_to_the_policy_counts_only_once_approved(project):
    project.approve(task("a"))
    project.policy(verify="false")

    project.post("start")

    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_approval_is_refused_if_the_policy_changed_since_it_was_shown(project):
    source = {"plan": project.plan(task("a")).read_text(), "path": os.defpath}
    shown = project.post("plans/preview", **source)
    project.policy(permissions={"push": True})

    project.post("approve", **source, digest=shown["digest"], refused="changed")


def test_approval_names_every_missing_tool_and_skill(project):
    tasks = task("a", tools=["no-such-tool"]), task("b", tools=["nor-this"], skills=["absent"])

    message = project.approve(*tasks, refused="preflight")["message"]

    assert all(name in message for name in ("no-such-tool", "nor-this", "absent"))


def test_a_branch_of_the_owners_is_never_taken_for_staging(project):
    project.repo.git("branch", "agentflow/goal")

    assert "in the way" in project.approve(task("a"), refused="preflight")["message"]


def test_a_folder_that_is_no_repository_or_has_no_commit_is_explained(project, tmp_path):
    plan, empty = project.plan(task("a")), Repo.create(tmp_path / "empty")

    assert "git init" in project.ctl("run", plan, "--root", project.signals, status=1)
    assert "no commit" in project.ctl("run", plan, "--root", empty.path, status=1)


def test_a_socket_path_that_is_too_long_is_explained(own_project, tmp_path):
    own_project.daemon.env["AGENTFLOW_HOME"] = str(tmp_path / ("deep" * 30))

    done = own_project.client("approve", own_project.plan(task("a")))

    assert done.returncode == 1
    assert "too long" in done.stderr and "AGENTFLOW_HOME" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_client_starts_the_daemon_for_work_but_never_for_status(own_project):
    assert own_project.client("status").returncode == 3
    assert own_project.client("status", "--line").stdout == "no daemon\n"
    assert own_project.client("frobnicate").returncode == 1

    done = own_project.client("run", own_project.plan(task("a")), "--yes", "--json")

    assert json.loads(done.stdout)["roots"][0]["state"] == "GOAL_COMPLETE"
    assert own_project.client("shutdown").returncode == 0
    assert own_project.client("status").returncode == 3


def test_status_loads_no_library(project):
    argv = [sys.executable, "-X", "importtime", "-m", "agentflowctl", "status", "--json"]

    done = subprocess.run(argv, env=project.daemon.env, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "agentflowctl.client" in loaded
    assert not loaded & {"typer", "rich", "pydantic", "httpx", "agentflowd", "json"}


def test_two_roots_of_one_repository_must_be_told_apart(project, tmp_path):
    other = Project(project.daemon, tmp_path / "other")
    project.approve(task("a"), id="one"), project.approve(task("a"), id="two")

    assert "name one with -w" in project.ctl("pause", status=1)
    project.ctl("cancel", "-w", "one")
    assert "two PAUSED" in project.ctl("pause")
    assert other.get("status").json() == {"roots": []}
