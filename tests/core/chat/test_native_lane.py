import json

import pytest

from agentflowd.core.chat import native_lane
from agentflowd.core.flow import attempts, phases
from agentflowd.core.model import Decision
from agentflowd.core.model.chat_records import Sighting
from agentflowd.core.owner import cancel_skip_reject
from tests.simulation.by_hand import OWNER, row, task

PASSED = {"id": "A1", "status": "passed", "evidence": "Seen"}


def claim(run, name="a", token="claim_1"):
    run.do(native_lane.claim, run[name], "helper", token)
    run.do(native_lane.approve, run[name], "codex", run.root.tip, OWNER)


def acceptance(run, name="a", paths=None, **fields):
    """The rule that accepts a result for the claim as it now stands."""
    filled = native_lane.template(run.root, run[name], run[name].native.terms)
    filled |= {"head": "f" * 40, "acceptance": [PASSED]} | fields
    diff = run.diff(name, paths=paths)
    return lambda root: native_lane.accept(
        root, run[name], *native_lane.read(json.dumps(filled).encode()), diff
    )


def sighting(run, state, session="s1", **how):
    seen = Sighting(provider="codex", session=session, state=state, observer="me", at=run.now)
    return lambda root: native_lane.observe(root, run["a"], seen, **{"exact": False} | how)


def visibility(run):
    return native_lane.visibility(run["a"].native, run.now)


@pytest.fixture
def run(drive):
    run = drive(task("a"), task("b", needs=["a"]), start=False)
    claim(run)
    return run


def test_native_work_is_checked_and_landed_without_a_launch(run):
    run.do(acceptance(run))

    assert (run["a"].result, run.root.spent, run.phase) == ("passed", 0, "PAUSED")
    assert "check a" in run.ran and run["a"].native.receipt.head == "f" * 40


def test_a_replayed_acceptance_has_no_effect_and_another_result_is_refused(run):
    first, other = acceptance(run), acceptance(run, head="e" * 40)
    run.do(first)

    assert run.commit(first) == []
    assert run.refusal(other) == "no-claim"


def test_native_work_that_fails_its_check_never_lands(run):
    run.failing.add("check a")

    run.do(acceptance(run))

    assert (run["a"].result, run.root.tip, run.root.failures) == ("failed", "base", {"task:a": 1})


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"task": "b"}, "other-task"),
        ({"base": "elsewhere"}, "other-base"),
        ({"generation": 2}, "earlier-claim"),
        ({"contractDigest": "sha256:0"}, "changed-contract"),
        ({"head": "HEAD"}, "malformed"),
        ({"outcome": "failed"}, "not-completed"),
        ({"acceptance": []}, "missing-row"),
        ({"acceptance": [PASSED | {"id": "A9"}]}, "unknown-row"),
        ({"acceptance": [PASSED | {"status": "failed"}]}, "contradictory-row"),
        ({"acceptance": [PASSED | {"lane": "static"}]}, "weak-evidence"),
        ({"paths": ("b.txt",)}, "outside-writes"),
        ({"paths": ()}, "empty-diff"),
    ],
)
def test_a_result_that_does_not_fit_the_approval_is_refused_and_the_claim_stays(
    run, fields, reason
):
    assert run.refusal(acceptance(run, **fields)) == reason


def test_a_native_pass_from_a_weaker_lane_is_refused_and_a_fit_one_still_reviewed(drive):
    run = drive(task("a", acceptance=[row(lane="local-runtime")]), start=False)
    claim(run)
    assert run.refusal(acceptance(run, acceptance=[PASSED | {"lane": "static"}])) == "weak-evidence"

    run.do(acceptance(run))
    run.do(phases.start)

    assert (run["a"].stage.name, run.root.spent) == ("reviewing", 2)


def test_a_new_claim_by_the_same_actor_fences_off_all_of_the_earlier_one(run):
    earlier = acceptance(run)
    run.do(sighting(run, "present"))
    run.do(cancel_skip_reject.cancel_task, run["a"])
    assert run.refusal(earlier) == "no-claim"

    run.do(native_lane.claim, run["a"], "helper", "claim_2")

    assert run.refusal(earlier) == "earlier-claim"
    assert run.refusal(sighting(run, "present", generation=1)) == "earlier-claim"
    assert run.refusal(lambda root: native_lane.check_token(run["a"], "claim_1")) == "wrong-token"
    assert (run["a"].native.terms, visibility(run)) == (None, "unobservable")


def test_approval_needs_a_claim_and_an_approver_who_does_not_hold_it(run):
    def refusal(name, decision):
        return run.refusal(native_lane.approve, run[name], "codex", "base", decision)

    assert refusal("b", OWNER) == "no-claim"
    assert refusal("a", Decision(by="Helper", reference="r")) == "self-approval"
    assert refusal("a", Decision(by="owner")) == "no-decision"


def test_a_missing_record_is_unobservable_and_only_an_exact_query_gives_absent(run):
    assert visibility(run) == "unobservable"
    run.do(sighting(run, "present"))
    run.now += 300
    assert visibility(run) == "confirmed_native"
    run.now += 1
    assert visibility(run) == "stale"

    run.do(sighting(run, "absent"))
    assert visibility(run) == "unobservable"
    assert run.refusal(sighting(run, "absent", "s2", exact=True)) == "other-session"
    run.do(sighting(run, "absent", exact=True))
    assert (visibility(run), run["a"].stage.name) == ("absent", "native")


def test_a_claim_respects_readiness_overlap_permissions_and_approaches(drive):
    run = drive(
        task("a"),
        task("later", needs=["a"]),
        task("overlaps", writes=["a.txt"]),
        task("publishes", permissions=["push"]),
        task("spent"),
        start=False,
    )
    claim(run)
    for _ in range(2):
        run.do(attempts.record_approach, "spent", None)

    assert [run.refusal(native_lane.claim, run[name], None, "t") for name in run.root.tasks] == [
        "not-ready",
        "not-ready",
        "overlap",
        "needs-permission",
        "same-approach-limit",
    ]


def test_no_worker_starts_on_paths_that_a_native_claim_holds(drive):
    run = drive(task("a"), task("b", writes=["a.txt"]), start=False)
    claim(run)

    run.do(phases.start)

    assert (run.phase, run.running) == ("RUNNING", [])


def test_a_subagent_can_finish_what_an_expired_login_left(drive):
    run = drive(task("a"))
    run.finish("a", exit={"trouble": {"kind": "login"}})
    run.do(cancel_skip_reject.cancel_task, run["a"])

    claim(run)
    run.do(acceptance(run))

    assert (run.phase, run.root.spent) == ("GOAL_COMPLETE", 1)


def test_a_changed_task_ends_its_native_claim(run):
    earlier = acceptance(run)

    run.revise(task("a", prompt="Otherwise"))

    assert run.refusal(earlier) == "no-claim"
