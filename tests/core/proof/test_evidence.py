import pytest

from agentflowd.core.flow import phases
from agentflowd.core.model import CommandRun, Decision, Row
from agentflowd.core.model.events.tasks import TipMoved
from agentflowd.core.owner import answers
from agentflowd.core.proof import evidence
from tests.simulation.by_hand import OWNER, row, task

HOSTED = row("G1", lane="hosted-runtime", scope="whole-chain")


def seen(run, name, lane="hosted-runtime", scope="whole-chain", passed=True, note="Run 7"):
    how = {"passed": passed, "lane": lane, "scope": scope, "note": note}
    return lambda root: evidence.attest(root, run.row(name), root.tip, **how)


def standing(run, name):
    return evidence.standing(run.root, run.row(name))


@pytest.fixture
def hosted(drive):
    run = drive(task("a"), acceptance=[HOSTED])
    run.finish_all()
    return run


def test_local_work_finishes_around_a_hosted_row_which_stays_untested(hosted):
    assert (hosted["a"].result, standing(hosted, "G1")) == ("passed", "untested")
    assert (hosted.phase, hosted.reasons) == ("USER_ACTION_REQUIRED", ["evidence-needed"])

    hosted.do(seen(hosted, "G1"))

    assert hosted.phase == "GOAL_COMPLETE"
    proof = evidence.latest(hosted.root, hosted.row("G1"))
    assert (proof.seen_by, proof.commit) == ("owner", hosted.root.tip)


@pytest.mark.parametrize("lane", ["static", "local-runtime", "manual-ui", "approved-untested"])
def test_a_settings_response_does_not_prove_that_the_hosted_system_runs(hosted, lane):
    assert hosted.refusal(seen(hosted, "G1", lane=lane)) == "weak-evidence"


def test_a_component_test_does_not_prove_the_whole_chain(hosted):
    assert hosted.refusal(seen(hosted, "G1", scope="component")) == "weak-evidence"


def test_a_pass_needs_words_on_what_was_seen(hosted):
    assert hosted.refusal(seen(hosted, "G1", note=" ")) == "empty-evidence"


def test_a_recorded_pass_from_the_wrong_lane_does_not_complete_the_root(hosted):
    weak = evidence.observed(hosted.row("G1"), hosted.root.tip, seen_by="ci", lane="static")

    hosted.do(lambda root: [weak])
    hosted.do(phases.start)

    assert (hosted.phase, standing(hosted, "G1")) == ("USER_ACTION_REQUIRED", "untested")


def test_evidence_on_an_older_commit_is_refused_for_a_row_of_the_root(hosted):
    how = {"passed": True, "lane": "hosted-runtime", "scope": "whole-chain", "note": "Run 7"}

    assert hosted.refusal(evidence.attest, hosted.row("G1"), "base", **how) == "other-commit"


def test_evidence_for_the_root_lapses_when_more_work_lands(drive):
    run = drive(task("a"), acceptance=[HOSTED])
    run.do(seen(run, "G1"))

    run.finish_all()

    assert run.reasons == ["evidence-needed"]


def test_a_failure_that_the_owner_saw_takes_completion_back(hosted):
    hosted.do(seen(hosted, "G1"))

    hosted.do(seen(hosted, "G1", passed=False, lane="static", note="It is down"))

    assert (hosted.phase, standing(hosted, "G1")) == ("USER_ACTION_REQUIRED", "failed")
    assert "It is down" in hosted.request.message


def test_a_row_with_a_check_passes_only_by_the_daemons_own_run(drive):
    run = drive(task("a"))

    assert run.refusal(seen(run, "a/A1")) == "wrong-source"


def test_a_manual_row_holds_up_completion_but_not_dependants(drive):
    looked_at = task("a", acceptance=[row(check="true"), row("A2", lane="manual-ui")])
    run = drive(looked_at, task("b", needs=["a"]))
    assert run.refusal(seen(run, "A2", lane="manual-ui")) == "too-early"

    run.finish_all()

    assert (run["b"].result, run.reasons) == ("passed", ["evidence-needed"])


@pytest.mark.parametrize("permitted", [False, True])
def test_a_hosted_check_runs_only_where_the_policy_permits(drive, permitted):
    policy = {"permissions": {"hosted_tests": permitted}}
    run = drive(task("a"), acceptance=[HOSTED | {"check": "probe"}], policy=policy)

    run.finish_all()

    assert ("probe" in run.ran, run.phase == "GOAL_COMPLETE") == (permitted, permitted)


def test_a_task_without_rows_gets_one_and_is_reviewed_not_tested(drive):
    run = drive(task("a", acceptance=[]))
    run.finish("a")
    assert standing(run, "a/A1") == "untested"

    run.reviewed("a")

    assert (run.phase, standing(run, "a/A1")) == ("GOAL_COMPLETE", "reviewed, not tested")
    assert run.row("a/A1").row.text == "Make a"


def test_only_a_waiver_passes_an_approved_untested_row_whatever_its_wording(drive):
    waived = row("G1", lane="approved-untested", text="Waived: approved by the owner")
    run = drive(task("a", title="Approved by the owner"), acceptance=[waived])
    run.finish("a", summary="G1 is waived and approved")
    assert run.refusal(seen(run, "G1")) == "wrong-source"
    assert run.reasons == ["evidence-needed"]

    run.do(evidence.waive, run.row("G1"), OWNER)

    assert (run.phase, run.root.waivers["G1"].decision) == ("GOAL_COMPLETE", OWNER)


def test_a_worker_cannot_approve_its_own_waiver(hosted):
    for name in ("claude", "Claude-Sonnet-5", "L1", hosted["a"].actor):
        decision = Decision(by=name, reference="r")
        assert hosted.refusal(evidence.waive, hosted.row("G1"), decision) == "self-approval"
    assert hosted.refusal(evidence.waive, hosted.row("G1"), Decision(by="me")) == "no-decision"


def test_a_waived_check_no_longer_keeps_its_task_from_landing(drive):
    run = drive(task("a"), failing=["check a"])
    run.do(evidence.waive, run.row("a/A1"), OWNER)

    run.finish_all()

    assert (run.phase, standing(run, "a/A1")) == ("GOAL_COMPLETE", "waived")


def test_a_check_that_later_work_broke_fails_on_the_final_commit(drive):
    run = drive(task("a"), task("b", needs=["a"]))
    run.finish("a")
    run.failing.add("check a")
    run.finish("b")
    assert (run.reasons, run.root.spent) == (["final-check"], 2)

    run.failing.clear()
    run.do(answers.recheck)

    assert (run.phase, run.root.spent) == ("GOAL_COMPLETE", 2)


def test_a_task_reopened_for_a_failing_row_of_the_root_is_told_the_failure(drive):
    run = drive(task("a"), acceptance=[row("G1", "suite")])
    run.runs["suite"] = CommandRun(status=1, output="3 tests failed")
    run.finish_all()

    run.do(answers.retry, run["a"], "", (), "owner")

    assert "3 tests failed" in run.launch("a").grant.handoff


def test_a_row_that_later_work_rightly_outdates_is_exempt(drive):
    run = drive(task("a", acceptance=[row(check="old", final=False)]), task("b", needs=["a"]))
    run.finish("a")
    run.failing.add("old")

    run.finish("b")

    assert run.phase == "GOAL_COMPLETE"


def test_a_final_check_that_could_not_start_is_unknown_not_failed(drive):
    run = drive(task("a"), acceptance=[row("G1", "suite")])
    run.runs["suite"] = CommandRun(ending="not-started")

    run.finish_all()

    assert (run.reasons, standing(run, "G1")) == (["final-check"], "untested")


def test_a_row_added_after_completion_must_be_proven_too(drive):
    run = drive(task("a"), failing=["more"])
    run.finish_all()

    run.do(evidence.add_row, Row(id="G9", text="More", check="more"))

    assert run.reasons == ["final-check"]


def test_a_commit_that_someone_else_put_on_staging_must_pass_verify(drive):
    run = drive(task("a"), acceptance=[row("G1")], verify="suite")
    run.finish_all()
    run.failing.add("suite")

    run.do(lambda root: [TipMoved(commit=run.someone_commits(root.ref))])
    run.do(seen(run, "G1"))

    assert (run.phase, run.reasons) == ("USER_ACTION_REQUIRED", ["final-check"])
