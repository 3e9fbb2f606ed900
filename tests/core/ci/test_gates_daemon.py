"""Gates on the real daemon, with a real bare repository behind a loopback GitHub."""

import signal

import pytest

from tests.github.plans import (
    DEPLOYS,
    FIX,
    audited,
    ci_evidence,
    gate,
    green,
    red,
    red_until_fixed,
    running,
    until_seen,
    until_state,
)
from tests.support.daemon import task
from tests.support.github_server import TOKEN, Fault, Reply

BRANCH = "agentflow/goal"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.sample("9")
def test_red_gate_is_repaired_and_superseded_over_a_lost_reply_and_a_restart(hosted, github, stop):
    github.ci = red_until_fixed(github, repair="signal fixing; await go; echo fixed > fix.txt")
    github.faults.append(Fault("POST .*/pulls"))
    hosted.start(task("a"), gate(triage=FIX), task("b", needs=["ci"]), acceptance=[DEPLOYS])

    hosted.signalled("fixing")
    assert hosted.states() == {
        "a": "done",
        "ci": "watching",
        "b": "pending",
        "ci-triage-1": "running",
    }
    assert hosted.status()["completion_audit"]["status"] == "incomplete"
    hosted.daemon.restart(stop)
    hosted.signal("go")
    status = hosted.wait()

    assert (status["state"], status["completion_audit"]["status"]) == ("GOAL_COMPLETE", "complete")
    assert audited(hosted) == {
        "a": ("passed", None),
        "ci": ("failed", "superseded"),
        "ci-triage-1": ("passed", None),
        "ci-2": ("passed", None),
        "b": ("passed", None),
        "ci-3": ("passed", None),
    }
    assert status["budget"] == {"launches": 3, "cap": 4}
    assert ci_evidence(hosted) == [("G1", github.runs[1]["head_sha"]), ("G1", status["tip"])]
    assert github.tip(BRANCH) == status["tip"]
    assert [pull["draft"] for pull in github.pulls] == [True]
    assert len(github.seen("^(POST|PUT|PATCH)")) == 1  # It opens once, and re-runs nothing.
    kept = (path for path in hosted.daemon.folder.rglob("*") if path.is_file())
    assert not [path for path in kept if TOKEN.encode() in path.read_bytes()]


@pytest.mark.thorough
def test_stale_red_beside_a_pending_run_starts_no_repair_and_a_real_one_starts_one(hosted, github):
    github.ci = running
    hosted.start(task("a"), gate(triage=FIX))
    (new,) = github.until(lambda: github.runs)
    old = github.add_run(hosted.repo.git("rev-parse", "main"), **red())
    for listing in ([old], [new, old, old, new], [old, new, new, old]):
        with github.changed:
            github.listing = listing
            github.requests.clear()
        github.until(lambda: github.seen("/runs"))
        until_seen(hosted, "ci", "drifted" if listing == [old] else "pending")
    assert hosted.states() == {"a": "done", "ci": "watching"}

    new["log"] = red("await go")["log"]
    github.finish(new, "failure")
    until_state(hosted, "ci-triage-1", "running")
    for _ in range(2):
        assert hosted.post("ci/watch")["state"] == "failed"

    assert list(hosted.states()) == ["a", "ci", "ci-triage-1"]
    assert len(hosted.events("gate-failed")) == 1


def test_green_rerun_closes_the_gate_and_drops_the_repair(hosted, github):
    github.ci = lambda commit: red("signal fixing; await never")
    hosted.start(task("a"), gate(triage=FIX))
    hosted.signalled("fixing")

    github.finish(github.runs[0], "success", rerun=True)

    assert hosted.wait()["state"] == "GOAL_COMPLETE"
    assert hosted.states() == {"a": "done", "ci": "done", "ci-triage-1": "superseded"}
    assert "after a failure" in hosted.get("why", task="ci").json()["why"]


@pytest.mark.thorough
def test_unapproved_triage_and_its_supersession_wait_for_the_owner(hosted, github):
    github.ci = red_until_fixed(github)
    status = hosted.run(task("a"), gate(acceptance=[DEPLOYS]))
    assert (hosted.reasons(), status["budget"]["launches"]) == (["ci-triage"], 1)
    hosted.post("recheck", refused="nothing-to-recheck")
    hosted.post("ci/supersede", gate="ci", successor="a", reason="So", refused="cannot-supersede")

    hosted.post("retry", task="ci-triage-1")
    status = hosted.wait()

    assert status["completion_audit"]["blocking"] == ["ci"]  # The old gate is still open work.
    (request,) = status["requests"]
    assert request["commands"][0].startswith("agentflowctl ci supersede --gate ci --successor ci-2")
    hosted.post("ci/supersede", gate="ci", successor="ci-2", refused="no-decision")
    hosted.ctl("ci", "supersede", "--bead", "ci", "--successor", "ci-2", "--decision-ref", "D-1")
    assert hosted.wait()["state"] == "GOAL_COMPLETE"
    assert audited(hosted)["ci"] == ("failed", "superseded")
    assert ci_evidence(hosted) == [("ci-2/G1", status["tip"])]
    recorded = len(hosted.events("task-dropped"))
    hosted.post("ci/supersede", gate="ci", successor="ci-2", decision_ref="D-1")
    assert len(hosted.events("task-dropped")) == recorded


def test_replay_of_a_passed_gate_exits_0_only_while_its_receipt_fits(hosted, github):
    github.ci = lambda commit: red()
    hosted.run(task("a"), gate())
    assert not hosted.post("ci/watch", gate="ci")["replay"]
    github.finish(github.runs[0], "success", rerun=True)
    # Suppose that this answer is lost. It is a replay if the daemon saw the pass first.
    assert hosted.post("ci/watch", gate="ci")["state"] == "passed"
    tip = hosted.wait()["tip"]
    github.requests.clear()

    assert "as its receipt says" in hosted.ctl("ci", "watch", "--bead", "ci", "--pr", "1")

    assert [request.line for request in github.requests] == ["GET /repos/acme/widgets/pulls/1"]
    assert len(hosted.events("gate-passed")) == 1
    hosted.post("ci/watch", gate="ci", pull=2, refused="not-proven")
    github.faults.append(Fault("GET"))
    assert hosted.post("ci/watch")["state"] == "unavailable"
    github.commit_on(BRANCH, tip)
    assert "drifted" in hosted.ctl("ci", "watch", status=2)


@pytest.mark.parametrize(
    ("multiplier", "reason", "launches"), [(2, "launch-cap", 2), (9, "same-approach-limit", 3)]
)
@pytest.mark.sample("same-approach")
def test_repairs_that_do_not_help_end_at_a_limit(hosted, github, multiplier, reason, launches):
    github.ci = lambda commit: red()
    permissions = {"push": True, "hosted_tests": True}
    hosted.policy(permissions=permissions, limits={"launch_multiplier": multiplier})

    status = hosted.run(task("a"), gate(triage=FIX))

    assert (status["state"], hosted.reasons()) == ("USER_ACTION_REQUIRED", [reason])
    assert status["budget"] == {"launches": launches, "cap": multiplier}


def test_repair_outside_its_approved_writes_never_lands(hosted, github):
    github.ci = lambda commit: red("echo weaker > a.txt")
    hosted.run(task("a"), gate(triage=FIX))
    assert hosted.staged("a.txt") == "a"
    assert hosted.events("sent-back")[0]["data"]["setback"] == "outside-writes"


def test_skipped_repair_is_not_made_again(hosted, github):
    github.ci = lambda commit: red()
    hosted.run(task("a"), gate())
    hosted.post("skip", task="ci-triage-1", reason="Flaky")
    for _ in range(2):
        hosted.wait()
        assert hosted.states() == {"a": "done", "ci": "blocked", "ci-triage-1": "skipped"}
        hosted.post("recheck")
    hosted.wait()
    with github.changed:  # Else the daemon may see the pass first, and leave nothing to recheck.
        github.finish(github.runs[0], "success", rerun=True)
        hosted.post("recheck")
    assert hosted.wait()["state"] == "GOAL_COMPLETE"


def test_two_gates_on_one_failure_share_one_repair(hosted, github):
    github.ci = red_until_fixed(github)
    status = hosted.run(task("a"), gate(triage=FIX), gate("again", triage=FIX))
    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)


def test_gates_are_watched_at_once_and_one_that_a_later_push_cancels_moves_up(hosted, github):
    github.ci = running
    late = task("b", "await go; echo b > b.txt")
    hosted.start(task("a"), late, gate("first"), gate("second", needs=["b"]))
    github.until(lambda: github.runs)
    hosted.signal("go")
    github.until(lambda: len(github.runs) == 2)
    assert hosted.states()["first"] == hosted.states()["second"] == "watching"

    github.finish(github.runs[0], "cancelled")
    github.finish(github.runs[1], "success")
    status = hosted.wait()

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
    assert hosted.post("ci/watch", gate="first")["commit"] == status["tip"]


def test_workflow_that_never_runs_proves_no_hosted_row(hosted, github):
    github.ci = green
    required = gate(workflows=["ci.yml", "deploy.yml"], deadline=0.3)
    status = hosted.run(task("a"), required, acceptance=[DEPLOYS])
    assert "deploy.yml: deadline (still missing" in status["requests"][0]["message"]
    assert status["untested"] == ["G1"]

    with github.changed:
        github.add_run(status["tip"], workflow="deploy.yml")
        hosted.post("recheck")

    assert hosted.wait()["state"] == "GOAL_COMPLETE"


def test_gate_proves_no_row_of_a_wider_scope_or_another_lane(hosted, github):
    github.ci = green
    chain = DEPLOYS | {"id": "G2", "scope": "whole-chain"}
    looks = {"id": "G3", "text": "It looks right", "lane": "manual-ui"}
    work = task("a")
    work["acceptance"].append(DEPLOYS)
    status = hosted.run(work, gate(), acceptance=[DEPLOYS, chain, looks])
    assert sorted(ci_evidence(hosted)) == [("G1", status["tip"]), ("a/G1", status["tip"])]
    assert status["completion_audit"]["unproven_rows"] == ["G2", "G3"]


def test_other_gates_do_not_prove_hosted_rows_for_a_skipped_one(hosted, github):
    github.ci = green
    deploy = gate("deploy", workflows=["deploy.yml"], deadline=0.1)
    hosted.run(task("a"), gate(), deploy, acceptance=[DEPLOYS])
    hosted.post("skip", task="deploy", reason="It never starts")
    hosted.wait()
    assert (hosted.reasons(), ci_evidence(hosted)) == (["evidence-needed"], [])


def test_cancelled_run_asks_the_owner_and_starts_no_repair(hosted, github):
    github.ci = lambda commit: {"conclusion": "cancelled"}
    hosted.run(task("a"), gate(triage=FIX))
    assert hosted.states() == {"a": "done", "ci": "blocked"}


def test_outage_is_waited_out_and_is_no_failure(hosted, github):
    github.ci = green
    github.faults += [Fault("POST", Reply(502)), Fault("/runs", Reply(503)), Fault("/runs")]
    assert hosted.run(task("a"), gate(triage=FIX))["state"] == "GOAL_COMPLETE"
    assert not hosted.events("gate-failed") and not hosted.events("request-raised")


@pytest.mark.parametrize("request_line", ["POST", "/runs"])
def test_outage_past_the_deadline_asks_the_owner(hosted, github, request_line):
    github.faults.append(Fault(request_line, Reply(503), times=1000))
    (request,) = hosted.run(task("a"), gate(deadline=0.2))["requests"]
    assert request["reason"] == "ci-gate" and "503" in request["message"]


def test_strangers_commit_on_the_branch_is_neither_passed_nor_overwritten(hosted, github):
    github.ci = running
    hosted.start(task("a"), gate())
    (run,) = github.until(lambda: github.runs)
    with github.changed:
        theirs = github.commit_on(BRANCH, run["head_sha"])
        github.finish(run, "success")
    assert "Someone else pushed" in hosted.wait()["requests"][0]["message"]

    hosted.post("recheck")

    assert "never pushed by force" in hosted.wait()["requests"][0]["message"]
    assert github.tip(BRANCH) == theirs
    github.git("branch", "-D", BRANCH)
    hosted.post("recheck")
    assert hosted.wait()["state"] == "GOAL_COMPLETE"


@pytest.mark.parametrize("lacking", ["push", "hosted_tests"])
def test_approval_refuses_a_gate_that_the_permissions_make_unreachable(hosted, github, lacking):
    hosted.policy(permissions={"push": True, "hosted_tests": True, lacking: False})
    refusal = hosted.approve(task("a"), gate(), refused="invalid-plan")
    assert f"unreachable without the {lacking} permission" in refusal["message"]
    assert not github.requests and not github.tip(BRANCH)


def test_approval_refuses_a_triage_route_that_is_missing(hosted):
    refusal = hosted.approve(task("a"), gate(triage={"route": "fixer"}), refused="invalid-plan")
    assert "missing route 'fixer'" in refusal["message"]


@pytest.mark.thorough
def test_only_a_later_gate_with_the_same_workflows_supersedes_a_failed_one(hosted, github):
    lint = {"conclusion": "success", "workflow": "lint.yml"}
    verdicts = iter([green(None), red(), lint])
    github.ci = lambda commit: next(verdicts)
    work = task("b", needs=["early"]), task("c", "await go; echo c > c.txt", needs=["b"])
    later = gate("lint", ["c"], workflows=["lint.yml"]), gate("late", ["c"], deadline=0.1)
    hosted.start(task("a"), gate("early"), *work, gate(needs=["b"]), *later)
    until_state(hosted, "ci-triage-1", "blocked")
    hosted.signal("go")
    tip = hosted.wait()["tip"]
    for successor, cause in {
        "early": "not after",
        "lint": "not require",
        "late": "no gate",
    }.items():
        order = {"gate": "ci", "successor": successor, "reason": "Fixed"}
        assert cause in hosted.post("ci/supersede", **order, refused="cannot-supersede")["message"]

    github.add_run(tip)
    assert hosted.post("ci/watch", gate="late")["state"] == "passed"
    hosted.post("ci/supersede", **order)

    assert hosted.wait()["state"] == "GOAL_COMPLETE"
    assert audited(hosted)["ci"] == ("failed", "superseded")


def test_cancelled_root_is_not_closed_by_a_pass_until_it_is_resumed(hosted, github):
    github.ci = running
    hosted.start(task("a"), gate())
    (run,) = github.until(lambda: github.runs)
    hosted.post("cancel")
    github.finish(run, "success")
    hosted.post("ci/watch")
    assert not hosted.events("gate-passed")

    hosted.post("start")

    assert hosted.wait()["state"] == "GOAL_COMPLETE"


def test_pass_does_not_outlast_a_sync_that_moves_the_final_commit(hosted, github):
    github.ci = green
    first = hosted.run(task("a"), gate(), acceptance=[DEPLOYS])["tip"]
    hosted.repo.commit({"later.txt": "later"})

    hosted.post("sync")

    status = hosted.wait()
    assert status["state"] == "GOAL_COMPLETE"
    assert ci_evidence(hosted) == [("G1", first), ("G1", status["tip"])]


def test_approval_refuses_a_gate_without_a_remote(hosted):
    hosted.repo.git("remote", "remove", "origin")
    refusal = hosted.approve(task("a"), gate(), refused="preflight")
    assert "no remote 'origin'" in refusal["message"]


@pytest.mark.thorough
def test_approval_refuses_a_gate_without_a_token(own_project, server):
    own_project.daemon.env |= {"GITHUB_API_URL": server.url, "GH_PATH": "false"}
    own_project.repo.git("remote", "add", "origin", str(server.remote))
    own_project.policy(permissions={"push": True, "hosted_tests": True})
    refusal = own_project.approve(task("a"), gate(), refused="preflight")
    assert "No usable token" in refusal["message"] and not server.requests


def test_green_push_run_does_not_close_a_gate_before_the_pull_requests_is_listed(hosted, github):
    github.ci = lambda commit: {"event": "push"}
    hosted.start(task("a"), gate())
    until_seen(hosted, "ci", "may yet start a run")
    assert hosted.post("ci/watch", deadline=1)["state"] == "deadline"

    github.add_run(github.runs[0]["head_sha"], **red())

    assert (hosted.wait()["state"], hosted.reasons()) == ("USER_ACTION_REQUIRED", ["ci-triage"])


@pytest.mark.thorough
def test_workflow_that_only_a_push_starts_passes_once_no_other_run_can_come(hosted, github):
    github.ci = lambda commit: {"event": "push"}
    assert hosted.run(task("a"), gate(deadline=0.5))["state"] == "GOAL_COMPLETE"


@pytest.mark.thorough
def test_pass_on_rejected_work_does_not_stand_for_the_redone_work(hosted, github):
    github.ci = green
    work = task("a", "echo $ATTEMPT > a.txt"), task("b", needs=["a"])
    first = hosted.run(*work, gate(needs=["b"], acceptance=[DEPLOYS]))["tip"]

    hosted.post("reject", task="a", redo=True)

    status = hosted.wait()
    assert status["state"] == "GOAL_COMPLETE"
    assert ci_evidence(hosted) == [("ci/G1", first), ("ci/G1", status["tip"])]


@pytest.mark.thorough
def test_red_work_is_not_landed_in_part_and_redoing_it_drops_its_repair(hosted, github):
    github.ci = lambda commit: red() if not github.runs else green(commit)
    hosted.run(task("a", "echo $ATTEMPT > a.txt"), gate())
    assert "Gate ci failed" in hosted.post("land", partial=True, refused="not-proven")["message"]

    hosted.post("reject", task="a", redo=True)

    assert hosted.wait()["state"] == "GOAL_COMPLETE"
    assert hosted.states()["ci-triage-1"] == "superseded"


@pytest.mark.thorough
def test_landing_on_a_moved_target_says_to_wait_for_ci(hosted, github):
    github.ci = lambda commit: running(commit) if github.runs else green(commit)
    hosted.run(task("a"), gate(), acceptance=[DEPLOYS])
    hosted.repo.commit({"later.txt": "later"})
    outcome = hosted.post("land")
    assert outcome["commit"] is None and "CI has yet to pass" in outcome["message"]


@pytest.mark.thorough
def test_root_approved_on_no_branch_is_offered_to_the_default_one(hosted, github):
    hosted.repo.git("checkout", "--detach")
    hosted.run(task("a"))
    hosted.post("land/pr")
    assert [(pull["base"]["ref"], pull["draft"]) for pull in github.pulls] == [("main", False)]
