import json
import signal
import subprocess
import sys

import psutil

from tests.support.daemon import eventually, task
from tests.support.repos import listing


def test_a_plan_runs_to_completion_and_lands(project):
    project.policy(verify="test -f README.md")
    plan = project.plan(
        task("a"),
        task("b"),
        task("c", "cat a.txt b.txt > c.txt", needs=["a", "b"]),
        acceptance=[{"id": "G1", "text": "All is there", "check": "grep -q b c.txt"}],
    )
    before = listing(project.repo.path)

    output = project.ctl("run", plan, "--yes")

    assert "c: landed as" in output and "GOAL_COMPLETE" in output
    assert project.staged("c.txt") == "a\nb"
    assert project.repo.git("rev-list", "--count", "main..agentflow/goal") == "3"
    assert listing(project.repo.path) == before
    status = json.loads(project.ctl("status", "--json"))["roots"][0]
    assert status["completion_audit"]["status"] == "complete"
    assert status["budget"] == {"launches": 3, "cap": 6}

    project.ctl("land")

    assert (project.repo.path / "c.txt").read_text() == "a\nb\n"
    eventually(lambda: project.client("status", "--line").stdout == "goal LANDED 3/3\n")


def test_a_worker_that_reports_passed_over_a_failing_check_never_lands(project):
    status = project.run(task("a", check="echo it is wrong; grep -q right a.txt"), task("b"))

    assert status["state"] == "USER_ACTION_REQUIRED"
    assert project.states() == {"a": "blocked", "b": "done"}
    [request] = status["requests"]
    assert request["reason"] == "same-approach-limit" and "it is wrong" in request["message"]
    assert "a.txt" not in project.staged()
    assert "+a" in project.ctl("diff", "a")
    project.ctl("wait", status=2)
    assert "not GOAL_COMPLETE" in project.ctl("land", status=2)


def test_a_retry_gets_the_failure_and_its_earlier_work(project):
    work = 'echo try$ATTEMPT >> a.txt; signal handoff$ATTEMPT < "$HANDOFF"'

    status = project.run(task("a", work, check="grep try2 a.txt || ! echo needs-a-second-try"))

    assert status["state"] == "GOAL_COMPLETE"
    assert project.staged("a.txt") == "try1\ntry2"
    assert "## Why this came back" in project.signalled("handoff2")
    assert "\nneeds-a-second-try\n" in project.signalled("handoff2")


def test_a_worker_outlives_a_killed_daemon_and_lands_once(own_project):
    project = own_project
    project.start(task("a", "echo x >> $SIGNALS/starts; signal up; await go; echo a > a.txt"))
    project.signalled("up")
    workers = {p.pid for p in project.daemon.workers() if "worker.py" in str(p.info)}

    project.daemon.restart(signal.SIGKILL)

    assert workers and all(map(psutil.pid_exists, workers))
    project.signal("go")
    status = project.wait()
    assert (status["state"], status["epoch"]) == ("GOAL_COMPLETE", 2)
    assert project.signalled("starts") == "x\n"
    assert all("event" in json.loads(line) for line in project.daemon.log.splitlines())
    assert project.repo.git("rev-list", "--count", "main..agentflow/goal") == "1"


def test_tasks_whose_writes_overlap_never_run_together(project):
    def writer(name):
        work = f"signal {name}; await go; echo {name} >> both.txt"
        return task(name, work, writes=["*.txt"], check="true")

    project.start(
        writer("a"), writer("b"), task("c", "signal c; echo > c.md", writes=["c.md"], check="true")
    )
    project.signalled("a"), project.signalled("c")

    assert "overlap those of a" in project.ctl("why", "b")
    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.staged("both.txt") == "a\nb"


def test_start_once_claims_one_task_and_pauses(project):
    project.approve(task("a"), task("b"))

    project.ctl("start", "--once")

    assert project.wait()["state"] == "PAUSED"
    assert project.states() == {"a": "done", "b": "ready"}
    project.ctl("resume")
    project.ctl("wait")


def test_ctrl_c_leaves_the_work_running_and_says_so(project):
    plan = project.plan(task("a", "await go; echo > a.txt"))
    argv = [sys.executable, "-m", "agentflowctl", "run", plan, "--yes"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, cwd=project.repo.path, env=project.daemon.env, **pipes) as client:
        eventually(lambda: "attempt 1 started" in client.stdout.readline())
        client.send_signal(signal.SIGINT)
        assert "goes on in the background" in client.communicate()[1]

    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_a_cancelled_root_keeps_its_work_and_can_be_resumed(project):
    project.start(task("a", "echo $ATTEMPT >> a.txt; signal up; [ $ATTEMPT = 2 ] || await never"))
    project.signalled("up")

    project.ctl("cancel")

    assert project.wait()["state"] == "CANCELLED"
    assert project.repo.show("refs/agentflow/goal/a/L1", "a.txt") == "1"
    project.ctl("resume")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.staged("a.txt") == "1\n2"


def test_a_question_parks_its_task_while_the_rest_goes_on(project):
    asks = """answer '{"outcome": "blocked", "question": "Tea or coffee?"}'"""
    work = f'if grep -q "answers: [T]ea" "$HANDOFF"; then echo tea > a.txt; else {asks}; fi'

    status = project.run(task("a", work), task("b"), task("c", needs=["a"]))

    assert project.states() == {"a": "blocked", "b": "done", "c": "pending"}
    assert status["completion_audit"]["blocking"] == ["a", "c"]
    assert 'agentflowctl answer R1 "YOUR ANSWER"' in project.ctl("requests")
    project.ctl("answer", "R1", "Tea")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_a_check_whose_program_is_missing_charges_nothing_and_only_it_reruns(project):
    program = project.signals / "judge"

    project.run(task("a", check=str(program)))

    assert project.reasons() == ["check-could-not-run"]
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    project.ctl("recheck")
    status = project.wait()
    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 1)


def test_a_broken_baseline_is_one_request_and_the_first_work_waits_for_it(project):
    status = project.run(task("a"), verify="test -f a.txt")

    assert (project.reasons(), status["budget"]["launches"]) == (["baseline"], 1)
    assert "R1" in status["tasks"][0]["why"]
    project.ctl("answer", "R1", "proceed")
    status = project.wait()
    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 1)


def test_a_review_round_trip_sends_reproduced_findings_to_the_writer(project):
    project.policy(reviewer=True)
    findings = [
        {"text": "It lacks the fix", "reproduce": "grep -q fixed a.txt"},
        {"text": "A false alarm", "reproduce": "true"},
    ]
    objection = json.dumps({"verdict": "changes-requested", "findings": findings})
    review = f"[ $AXIS = standards ] || grep -q fixed a.txt || answer '{objection}'"
    work = """signal handoff$ATTEMPT < "$HANDOFF"; echo a > a.txt
    [ $ATTEMPT = 1 ] || echo fixed >> a.txt"""

    status = project.run(task("a", work, check=None, review_script=review))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 6)
    feedback = project.signalled("handoff2").partition("## Why this came back")[2]
    assert "It lacks the fix" in feedback and "false alarm" not in feedback
    assert "a/A1  reviewed" in project.ctl("acceptance", "show")


def test_an_empty_task_name_does_not_cancel_the_whole_root(project):
    project.approve(task("a"))

    assert "no task ''" in project.ctl("cancel", "", status=1)
    assert project.status()["state"] == "APPROVED"


def test_login_says_when_the_cli_is_missing(project, monkeypatch):
    monkeypatch.setitem(project.daemon.env, "PATH", str(project.folder))

    assert "claude is not on PATH" in project.ctl("login", "claude", status=1)
