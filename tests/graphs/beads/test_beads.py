"""Beads roots on the real daemon."""

import json

import pytest

from tests.github.plans import FIX, gate, red_until_fixed
from tests.support.daemon import eventually, task
from tests.support.github_server import GitHubServer

HELD = "signal began; await go; echo a > a.txt"


def test_plain_beads_run_to_completion_across_a_kill_and_bd_show_tells_the_story(own_beads):
    project, bd, root = own_beads.project, own_beads.bd, own_beads.root
    project.policy(reviewer=True, verify="test -f README.md")
    work = "<work>echo $$ | signal began; await go; echo $$ > a.txt</work>"
    first = bd.create("Write a", "-d", work, "--acceptance=a.txt is there", parent=root)
    group = bd.create("Follow up", f"--deps={first}", parent=root)
    second = bd.create("Copy it", "-d", "<work>cp a.txt b.txt</work>", parent=group)

    assert "Write a" in project.ctl("run", "--beads", root, "--yes", "--detach")
    worker = project.signalled("began").strip()
    claim = bd.show(first)
    assert (claim["status"], len(bd.leases(root))) == ("in_progress", 1)
    project.daemon.restart()
    project.signal("go")
    assert "GOAL_COMPLETE" in project.ctl("wait")

    assert project.staged("b.txt", root) == worker
    assert project.status()["budget"]["launches"] == 6  # Two writers, and two reviews of each.
    landed = project.repo.git("rev-list", f"main..agentflow/{root}").split()
    assert [bd.show(name)["status"] for name in (first, second, group, root)] == ["closed"] * 4
    story = " ".join(bd("show", first).split())
    assert f"Landed as {landed[1]}" in story and "seen by review" in story
    assert bd.show(first)["assignee"] == claim["assignee"]
    assert bd.show(root)["close_reason"] == f"GOAL_COMPLETE at {landed[0]} on agentflow/{root}."
    assert bd.comments(root)[0].startswith("Approved as revision 1")
    assert (len(bd.comments(first)), bd.leases(root)) == (1, [])


@pytest.mark.thorough
def test_a_plan_file_is_written_into_beads_and_runs_from_there(own_beads):
    project = own_beads.project
    plan = project.plan(task("a"), task("b", needs=["a"]))
    assert json.loads(project.ctl("plan", "to-beads", plan, "--json")) == {"bead": "t-goal"}
    assert "GOAL_COMPLETE" in project.ctl("run", "--beads", "t-goal", "--yes")
    assert own_beads.bd.show("t-goal-b")["status"] == "closed"
    assert not own_beads.approve("goal")["changed"]
    assert "approved from the bead t-goal" in project.ctl("approve", plan, "--yes", status=1)
    assert "either a plan file or" in project.ctl("approve", plan, "--beads", "t-goal", status=1)


@pytest.mark.thorough
def test_a_beads_root_gets_the_checks_of_a_plan_file(beads):
    beads.add("a", route="none")
    beads.add("b", permissions=["push"], wrytes=[])
    message = beads.approve(refused="invalid-plan")["message"]
    assert "missing route 'none'" in message and "push is not granted" in message
    assert "task 'b', wrytes: is an unknown key" in message


@pytest.mark.thorough
def test_a_bead_that_bd_could_not_claim_for_its_size_is_refused_at_approval(beads):
    name = beads.bd.create("Long", "-d", "x" * 61_000, parent=beads.root, check="true")
    beads.bd.behave("""[ "$1" = version ] && exec echo '{"version": "1.0.3"}'""")
    assert f"{name} is too long" in beads.approve(refused="invalid-plan")["message"]


@pytest.mark.thorough
def test_a_change_between_the_preview_and_the_answer_is_not_approved(beads):
    bead = beads.add("a")
    shown = beads.project.post("beads/preview", bead=beads.root, path=beads.bd.path)
    beads.bd("update", bead, "--description=Something else")
    beads.approve(digest=shown["digest"], refused="changed")
    assert beads.project.get("status").json()["roots"] == []


@pytest.mark.thorough
def test_beads_added_or_changed_after_approval_wait_for_a_new_one(beads):
    project, changed = beads.project, beads.add("a")
    beads.add("b")
    beads.approved()
    beads.bd("update", changed, "--description=<work>echo new > a.txt</work>")
    added = beads.add("c")
    project.post("start")

    status = project.wait()
    assert project.states()["b"] == "done"
    assert set(status["completion_audit"]["blocking"]) == {"a", added}
    assert status["budget"]["launches"] == 1
    assert f"approve --beads {beads.root}" in str(status["requests"][-1]["commands"])

    assert beads.approve()["cap"] == status["budget"]["cap"]
    beads.completes()
    assert [project.staged(name, beads.root) for name in ("a.txt", "c.txt")] == ["new", "c"]


@pytest.mark.thorough
def test_a_bead_closed_by_hand_releases_nothing_until_the_owner_skips_it(beads):
    project, closed = beads.project, beads.add("a")
    beads.add("b", f"--deps={closed}")
    beads.approved()
    beads.bd("close", closed)
    project.post("start")

    status = project.wait()
    assert "a (closed-by-hand)" in status["requests"][0]["message"]
    assert (status["state"], status["budget"]["launches"]) == ("USER_ACTION_REQUIRED", 0)

    project.ctl("skip", "a", "--reason", "Done elsewhere")
    beads.completes()
    assert "Done elsewhere" in beads.bd.comments(closed)[0]


@pytest.mark.thorough
def test_a_deleted_bead_makes_the_audit_unavailable_until_a_new_approval(beads):
    beads.add("a")
    deleted = beads.add("b")
    beads.approved()
    beads.bd("delete", deleted, "--force")
    beads.project.post("start")
    assert beads.project.wait()["completion_audit"]["status"] == "unavailable"
    beads.approve()
    beads.completes()
    assert beads.project.states() == {"a": "done", "b": "removed"}


@pytest.mark.thorough
def test_an_open_gate_holds_its_task_and_one_under_the_root_holds_completion(beads):
    before, after = beads.bd.gate(), beads.bd.gate(parent=beads.root)
    beads.add("a", f"--deps={before}")
    beads.start()
    assert f"waits in Beads for {before}" in str(beads.project.wait()["requests"])

    beads.bd("close", before)
    beads.project.post("recheck")
    assert f"{after} (awaited)" in beads.request()["message"]
    assert beads.project.states() == {"a": "done"}

    beads.bd("close", after)  # With its last child, bd 0.62 closes the root too.
    beads.project.post("recheck")
    beads.completes()
    assert beads.bd.show(beads.root)["close_reason"].startswith("GOAL_COMPLETE")


@pytest.mark.thorough
def test_work_does_not_land_under_a_reclaimed_task_and_is_kept_for_the_next_claim(beads):
    project = beads.project
    bead = beads.add("a", work="signal began; await go; echo try$ATTEMPT >> a.txt")
    beads.start()
    project.signalled("began")
    first = beads.bd.show(bead)["assignee"]
    beads.bd("update", bead, "--status=open", "--assignee=", actor=first)
    project.signal("go")

    assert "reclaimed" in beads.request()["message"]
    assert "a.txt" not in project.staged(root=beads.root)

    project.post("recheck")
    beads.completes()
    assert project.staged("a.txt", beads.root) == "try1\ntry2"
    assert beads.bd.show(bead)["assignee"] != first


@pytest.mark.thorough
def test_a_heartbeat_that_finds_the_task_taken_ends_its_worker(own_beads):
    project, bead = own_beads.project, own_beads.add("a", work=f"echo half > a.txt; {HELD}")
    own_beads.start()
    project.signalled("began")
    project.daemon.kill()
    holder = own_beads.bd.show(bead)["assignee"]
    own_beads.bd("update", bead, "--assignee=someone", actor=holder)
    project.daemon.start()

    assert "with someone" in own_beads.request()["message"]
    assert "+half" in project.get("diff", task="a").text
    assert own_beads.bd.show(bead)["assignee"] == "someone"


@pytest.mark.thorough
def test_acceptance_text_on_the_root_waits_for_the_owner_whose_waiver_is_written_back(beads):
    beads.bd("update", beads.root, "--acceptance=It feels fast")
    beads.add("a")
    beads.start()
    assert beads.request()["reason"] == "evidence-needed"
    assert beads.bd.show(beads.root)["status"] == "open"
    beads.project.ctl("waive", "G1", "--decision-ref", "D-7", "--reason", "Nobody can tell")
    beads.completes()
    assert any("waived" in text and "D-7" in text for text in beads.bd.comments(beads.root))


@pytest.mark.thorough
def test_a_ci_gate_is_not_pushed_before_its_sign_off_and_its_repair_is_told(own_beads, tmp_path):
    project, bd = own_beads.project, own_beads.bd
    with GitHubServer(tmp_path / "github") as github:
        github.ci = red_until_fixed(github)
        project.daemon.env |= github.env
        project.repo.git("remote", "add", "origin", str(github.remote))
        project.repo.git("push", "origin", "main")
        project.policy(permissions={"push": True, "hosted_tests": True})
        sign_off = bd.gate()
        needs = f"--deps={own_beads.add('a')},{sign_off}"
        ci = bd.create("CI", needs, parent=own_beads.root, id="ci", ci=gate(triage=FIX)["ci"])
        own_beads.start()
        assert sign_off in own_beads.request()["message"]
        assert github.pulls == []

        bd("close", sign_off)
        project.post("recheck")
        own_beads.completes()
    assert bd.show(ci)["close_reason"].startswith("Superseded")
    assert any(text.startswith("ci-triage-1: Landed") for text in bd.comments(own_beads.root))


@pytest.mark.thorough
def test_a_finished_task_is_reopened_in_beads_for_a_retry(beads):
    bead = beads.add("a", work="echo $ATTEMPT > a.txt")
    beads.start()
    beads.completes()
    beads.project.post("retry", task="a")
    beads.completes()
    assert beads.project.staged("a.txt", beads.root) == "2"
    assert [text.split()[0] for text in beads.bd.comments(bead)] == [
        "Landed",
        "Reopened.",
        "Landed",
    ]
    assert beads.bd.show(beads.root)["status"] == "closed"


@pytest.mark.thorough
def test_a_second_machine_waits_for_the_lease_and_gets_the_tasks_after_a_cancel(beads, elsewhere):
    project, bead = beads.project, beads.add("a", work=HELD)
    beads.start()
    project.signalled("began")
    other = {"bead": beads.root, "path": beads.bd.path, "beads_dir": str(beads.bd.workspace)}
    elsewhere.post("beads/approve", **other)
    elsewhere.post("start")
    eventually(lambda: "Another controller" in str(elsewhere.status()["faults"]))
    assert elsewhere.events("launch-authorised") == []

    project.post("cancel")
    project.signal("go")
    eventually(lambda: elsewhere.events("launch-authorised"))
    assert beads.bd.show(bead)["status"] == "in_progress"


@pytest.mark.thorough
def test_a_worker_cannot_write_to_beads(beads):
    bd, other = beads.bd, beads.bd.create("Not yours")
    work = f"""
        {bd.real} version | signal ran
        {bd.real} close {other}
        BEADS_DIR={bd.workspace} {bd.real} close {other}
        touch {bd.workspace}/planted
        mkdir -p .beads; echo '{{}}' > .beads/issues.jsonl; echo a > a.txt
    """
    (beads.project.repo.path / ".git/info/exclude").write_text("")
    beads.add("a", work=work, writes=["**"])
    beads.start()
    assert ".beads/issues.jsonl" in beads.request()["message"]
    assert "bd version" in beads.project.signalled("ran")
    assert bd.show(other)["status"] == "open"
    assert not (bd.workspace / "planted").exists()


@pytest.mark.thorough
def test_status_pause_and_cancel_answer_in_every_state_while_bd_hangs(own_beads):
    project, bd = own_beads.project, own_beads.bd
    own_beads.add("a", work='answer \'{"outcome": "blocked", "question": "Why?"}\'')
    own_beads.start()
    own_beads.request()
    bd.behave('touch "$here/hanging"; exec sleep 600')
    project.daemon.restart(15)
    eventually((bd.folder / "hanging").exists)

    def moves(*verbs):
        for verb in verbs:
            project.post(verb)
        return project.status()["state"]

    assert moves() == "USER_ACTION_REQUIRED"
    assert moves("pause") == "PAUSED"
    assert moves("cancel") == "CANCELLED"
    assert moves("start") == "RUNNING"
    assert moves("cancel", "start", "pause") == "PAUSED"
