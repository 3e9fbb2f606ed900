"""One snapshot authorises each launch, and its package is measured."""

import json

from agentflowd.core.common import digest
from tests.support.daemon import task

SKILL = {".agents/skills/tidy/SKILL.md": "Be tidy.\n", ".agents/skills/tidy/notes.md": "n" * 500}


def dry_run(project, **query):
    return project.get("handoff/preflight", task="a", **query).json()


def test_the_dry_run_measures_the_package_and_launches_nothing(project):
    project.repo.commit(SKILL | {"docs/one.md": "n" * 500})
    project.approve(task("a", skills=["tidy"], context=["docs"]))
    events = project.events()

    found = json.loads(project.ctl("handoff", "preflight", "a", "--json"))

    package = found["package"]
    assert (package["files"], package["duplicate_bytes"]) == (5, 500)
    assert package["bytes"] > len(found["handoff"]) + 1009
    assert (found["ok"], found["package_status"]) == (True, "uncalibrated")
    assert found["snapshot"]["skills"][0]["entry"] == ".agents/skills/tidy/SKILL.md"
    assert found["snapshot"]["acceptance"] == {"a/A1": "untested"}
    assert project.events() == events


def test_the_package_limit_is_exact_and_an_exception_holds_for_one_digest_and_no_dispatch(project):
    project.approve(task("a"))
    size = dry_run(project)["package"]["bytes"]
    project.policy(package_limits={"coding/command": size})
    project.approve(task("a"))
    assert dry_run(project)["package_status"] == "within-limit"

    project.policy(package_limits={"coding/command": size - 1})
    project.approve(task("a"))

    over = dry_run(project)
    exact = {"package_exception": over["package"]["digest"]}
    assert (over["ok"], over["package_status"]) == (False, "over-limit")
    assert dry_run(project, **exact)["error"] == "no-decision"
    assert dry_run(project, **exact, decision_ref="D1")["ok"]
    assert not dry_run(project, package_exception=digest("other"), decision_ref="D1")["ok"]
    project.post("start")
    assert (project.wait()["budget"]["launches"], project.reasons()) == (0, ["launch-blocked"])


def test_preflight_reports_every_blocker_at_once(project):
    project.policy(package_limits={"coding/command": 10})

    [request] = project.run(task("a", context=["absent.md"]))["requests"]

    assert "absent.md" in request["message"] and "over its limit" in request["message"]


def test_the_contract_binds_the_launch_and_its_three_digests(project):
    project.run(task("a", 'signal contract < "$AGENTFLOW_CONTRACT"; echo > a.txt'))

    contract = json.loads(project.signalled("contract"))

    [claim], [leased] = project.events("claim-intended"), project.events("leased")
    bound = {"root": "goal", "task": "a", "launch": "L1", "generation": 1, "acceptanceIds": ["A1"]}
    bound |= {"actor": claim["data"]["actor"], "continuity": leased["data"]["continuity"]}
    assert contract.items() >= bound.items()
    assert {"session", "handoffDigest", "manifestDigest", "preflightDigest"} <= contract.keys()
    assert (
        project.events("launch-authorised")[0]["data"]["contract_digest"]
        == contract["contractDigest"]
    )


def test_the_whole_root_is_preflighted_again_after_a_restart(own_project):
    project, tool = own_project, own_project.folder / "bin" / "rare"
    tool.parent.mkdir()
    tool.touch(0o755)
    project.daemon.env["PATH"] += f":{tool.parent}"
    project.start(
        task("a", "signal up; await go; echo > a.txt"), task("b", needs=["a"], tools=["rare"])
    )
    project.signalled("up")
    tool.unlink()

    project.daemon.restart()

    project.signal("go")
    project.wait()
    assert (project.states(), project.reasons()) == ({"a": "done", "b": "ready"}, ["preflight"])
    tool.touch(0o755)
    project.post("recheck")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_hosted_credentials_reach_only_the_tasks_that_were_granted_them(own_project):
    project = own_project
    project.daemon.env["DEPLOY_KEY"] = "a-long-enough-value"
    project.policy(permissions={"hosted_mutation": True}, sandbox={"hosted_env": ["DEPLOY_KEY"]})
    work = "echo ${#DEPLOY_KEY} > $TASK.txt"

    project.run(task("a", work, permissions=["hosted_mutation"]), task("b", work))

    assert (project.staged("a.txt"), project.staged("b.txt")) == ("19", "0")


def test_the_journal_holds_no_prose(own_project):
    asks = """answer '{"outcome": "blocked", "question": "Shall I paint it mauve?"}'"""
    own_project.run(task("a", asks), goal="Paint the shed")
    own_project.post("answer", id="R1", text="Only the door")

    [journal] = own_project.daemon.home.glob("state/roots/*/journal/*.jsonl")

    assert not [word for word in ("mauve", "Paint", "door", "It is") if word in journal.read_text()]
