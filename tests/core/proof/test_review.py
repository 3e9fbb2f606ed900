import pytest

from agentflowd.core.model import CommandRun
from agentflowd.core.owner import answers, cancel_skip_reject
from tests.simulation.by_hand import OWNER, row, task


def objection(*findings, **fields):
    return {"verdict": "changes-requested", "findings": findings} | fields


def finding(text, reproduce=None):
    return {"text": text, "reproduce": reproduce}


def dispositions(run):
    return {f.text: f.disposition for v in run["a"].verdicts.values() for f in v.findings}


@pytest.fixture
def run(drive):
    run = drive(
        task("a", review=True), failing=["red"], policy={"limits": {"launch_multiplier": 9}}
    )
    run.finish("a", exit={"session": "writer-session"})
    return run


def test_both_passes_judge_one_commit_and_one_approval_is_not_enough(run):
    commits = {run.launch("a", axis).grant.commit for axis in ("standards", "specification")}
    assert commits == {run["a"].kept.commit}

    run.finish("a", "standards")

    assert run["a"].stage.name == "reviewing"


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param({"silent": True}, id="a clean exit"),
        pytest.param({"exit": {"ending": "timed-out"}}, id="a timeout"),
        pytest.param({"verdict": None}, id="no verdict"),
        pytest.param({"verdict": "LGTM"}, id="a malformed verdict"),
        pytest.param({"reviewedCommit": "base"}, id="a stale commit"),
        pytest.param({"contractDigest": "sha256:0"}, id="another handoff"),
        pytest.param({"outcome": "failed"}, id="out of credit"),
    ],
)
def test_a_review_without_its_verdict_is_unavailable_never_approved(run, answer):
    run.reviewed("a", specification=answer)
    assert (run.reasons, run["a"].landed, run.root.failures) == (["review-unavailable"], [], {})

    run.do(answers.recheck)
    run.finish("a", "specification")

    assert (run.phase, run.root.spent) == ("GOAL_COMPLETE", 4)


def test_neither_pass_sees_the_others_findings(drive):
    run = drive(task("a", review=True), policy={"max_workers": 1})
    run.finish("a")

    run.finish("a", "standards", **objection(finding("A leaked handle")))

    assert "leaked" not in run.launch("a", "specification").grant.handoff


def test_accepted_findings_go_together_to_the_writers_own_session(run):
    run.reviewed(
        "a",
        objection(finding("Real", "red"), finding("Imagined", "green"), finding("Unclear name")),
        {"findings": [finding("Also real", "red"), finding("A remark")]},
    )

    assert dispositions(run) == {
        "Real": "reproduced",
        "Imagined": "not-reproduced",
        "Unclear name": "taken-on-trust",
        "Also real": "reproduced",
        "A remark": None,
    }
    grant = run.launch("a").grant
    told = [text for text in dispositions(run) if text in grant.handoff]
    assert (told, grant.resume) == (["Real", "Unclear name", "Also real"], "writer-session")


def test_a_correction_is_reviewed_afresh_on_both_axes(run):
    run.reviewed("a", objection(finding("Real", "red")))

    run.finish("a")

    assert (run["a"].verdicts, len(run.root.index.live)) == ({}, 2)


def test_changes_requested_fail_the_approach_only_from_the_second_round(run):
    failures = []
    for _ in range(2):
        run.reviewed("a", objection(finding("Real", "red")))
        failures.append(sum(run.root.failures.values()))
        run.finish("a")

    assert failures == [0, 1]


@pytest.mark.parametrize("findings", [(), (finding("No", "green"),), (finding("Slow", "hang"),)])
def test_the_owner_is_asked_when_nothing_reproduces(run, findings):
    run.runs["hang"] = CommandRun(ending="timed-out")
    run.reviewed("a", objection(*findings))
    assert run.reasons == ["findings-not-reproduced"]

    run.do(answers.answer, run.request, "approve", "owner")

    assert run.phase == "GOAL_COMPLETE"


def test_words_that_only_contain_approval_go_to_the_writer(run):
    run.reviewed("a", objection(finding("No", "green")))

    run.do(answers.answer, run.request, "I do not approve", "owner")

    assert "I do not approve" in run.launch("a").grant.handoff


def test_both_passes_are_reserved_together_or_not_at_all(drive):
    run = drive(
        task("a", review=True), failing=["check a"], policy={"limits": {"launch_multiplier": 1}}
    )
    run.finish("a")
    run.failing.clear()

    run.finish("a")

    assert (run.reasons, run.root.spent, run.root.cap) == (["launch-cap"], 2, 3)


def research(name):
    return {"id": name, "prompt": "Look", "class": "research", "acceptance": [row(check="true")]}


def test_a_research_tasks_findings_reach_its_dependants(drive):
    run = drive(research("r"), task("a", needs=["r"]))

    run.finish("r", findings=["The v2 endpoint pages by cursor"])

    assert "pages by cursor" in run.launch("a").grant.handoff
    assert run["r"].landed == []


AUDIT = {"id": "audit", "prompt": "Audit it", "class": "review", "route": "review", "needs": ["a"]}


def test_a_review_tasks_objection_reaches_the_writer_who_follows_it(drive):
    run = drive(task("a"), AUDIT, task("fix", needs=["audit"]))
    run.finish("a")

    run.finish("audit", **objection(finding("It trusts its input")))

    assert "trusts its input" in run.launch("fix").grant.handoff


def test_a_review_tasks_objection_is_not_lost_in_a_grouping(drive):
    run = drive({"id": "group"}, task("a"), AUDIT | {"parent": "group"})
    run.finish("a")

    run.finish("audit", **objection(finding("It trusts its input")))

    assert (run.phase, run.reasons) == ("USER_ACTION_REQUIRED", ["changes-requested"])


def test_a_row_that_a_review_task_failed_is_not_passed_because_a_writer_follows(drive):
    run = drive(task("a"), AUDIT, task("fix", needs=["audit"]))
    run.finish("a")

    run.finish("audit", **objection(acceptance=[{"id": "A1", "status": "failed"}]))

    assert (run.reasons, run.running) == (["changes-requested"], [])


def test_redoing_the_work_that_a_review_task_objects_to_runs_that_review_again(drive):
    run = drive(task("a"), AUDIT)
    run.finish("a")
    run.finish("audit", **objection(finding("It trusts its input")))

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=True)
    run.finish("a")

    assert (run.reasons, run.running) == ([], ["audit"])
