from agentflowd.core.flow import phases
from agentflowd.core.model import Row
from agentflowd.core.owner import answers, approval, cancel_skip_reject
from agentflowd.core.proof import evidence
from agentflowd.core.staging import ready_to_land, syncs_and_reverts
from tests.simulation.by_hand import OWNER, approval_of, row, task


def finished(drive, *tasks, **keys):
    run = drive(*tasks, **keys)
    run.finish_all()
    assert run.phase == "GOAL_COMPLETE"
    return run


def test_a_changed_plan_says_what_happens_to_each_task_and_does_it(drive):
    run = drive(*map(task, ("same", "changed", "landed", "running")))
    for name in ("same", "changed", "landed"):
        run.finish(name)
    plan = task("same", priority=3), task("changed", prompt="Otherwise"), task("new")
    landed = run["landed"].landed[0]

    assert approval.fates(run.root, approval_of(plan)) == {
        "same": "keep",
        "changed": "redo",
        "new": "add",
        "landed": "revert",
        "running": "cancel",
    }
    run.revise(*plan)

    assert (run.running, run.root.cap) == (["changed", "new"], 8)
    assert (run["revert-1"].chore.source, run["revert-1"].result) == (landed, "passed")
    assert run["running"].work, "the stopped worker's edits are kept"
    assert run.refusal(cancel_skip_reject.skip, run["running"], OWNER) == "closed"
    assert run.refusal(answers.retry, run["running"], "", (), "owner") == "not-in-plan"


def test_a_row_that_returns_under_its_old_id_does_not_inherit_its_old_pass(drive):
    run = finished(drive, task("a"), acceptance=[row("G1", "easy")], failing=["hard"])
    run.revise(task("a"))

    run.revise(task("a"), acceptance=[row("G1", "hard")])
    run.do(phases.start)

    assert run.reasons == ["final-check"]


def test_a_changed_row_loses_its_waiver(drive):
    run = drive(task("a"), acceptance=[row("G1")])
    run.do(evidence.waive, run.row("G1"), OWNER)

    run.revise(task("a"), acceptance=[row("G1", text="Something else")])

    assert run.root.waivers == {}


def test_a_plan_cannot_give_an_added_rows_id_to_another_row(drive):
    run = drive(task("a"))
    run.do(evidence.add_row, Row(id="G1", text="Mine", check="true"))

    assert (
        run.refusal(approval.revise, approval_of([task("a")], acceptance=[row("G1")]), "o")
        == "invalid-plan"
    )


def test_a_verify_that_changed_after_the_work_landed_must_pass_too(drive):
    run = finished(drive, task("a"), verify="easy", failing=["hard"])

    run.revise(task("a"), verify="hard")
    run.do(phases.start)

    assert (run.phase, run.reasons) == ("USER_ACTION_REQUIRED", ["final-check"])


def test_a_new_member_reopens_its_grouping(drive):
    run = finished(drive, {"id": "g"}, task("a", parent="g"), task("x"))

    run.revise(
        {"id": "g"}, task("a", parent="g"), task("x"), task("b", parent="g"), task("c", needs=["g"])
    )
    run.do(phases.start)

    assert run.running == ["b"]


def test_a_rejected_task_is_reverted_and_the_rest_checked_again(drive):
    run = finished(drive, task("a"), task("b", needs=["a"]))
    run.failing.add("check b")

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=False)

    assert (run["revert-1"].result, run.reasons) == ("passed", ["final-check"])
    assert run.request.task == "b"


def test_a_redo_starts_only_after_the_revert_and_is_told_why(drive):
    run = finished(drive, task("a"))

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=True)

    grant = run.launch("a").grant
    assert grant.base == run["revert-1"].landed[0]
    assert OWNER.reason in grant.handoff


def test_work_under_way_on_top_of_rejected_work_stops_and_waits(drive):
    run = drive({"id": "g"}, task("a", parent="g"), task("b", needs=["g"]), task("c", needs=["a"]))
    run.finish("a")

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=True)

    assert run.running == ["a"] and run["b"].work and run["c"].work
    run.finish("a")
    assert run.running == ["b", "c"]


def test_a_task_that_needs_rejected_work_has_a_way_out(drive):
    run = drive(task("a"), task("b", needs=["a"]))
    run.finish("a")
    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=False)
    assert (run.reasons, run.request.task) == (["stuck"], "b")

    run.do(cancel_skip_reject.skip, run["a"], OWNER)
    run.finish_all()

    assert run.phase == "GOAL_COMPLETE"


def test_a_grouping_asks_about_its_rejected_member_only_if_something_needs_it(drive):
    grouped = {"id": "g"}, task("a", parent="g")
    alone, needed = finished(drive, *grouped), drive(*grouped, task("b", needs=["g"]))
    needed.finish("a")

    for run in (alone, needed):
        run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=False)

    assert (alone.phase, needed.reasons, needed.running) == ("GOAL_COMPLETE", ["stuck"], [])


def test_dependants_that_go_with_a_rejected_task_are_reverted_first(drive):
    run = finished(drive, task("a"), task("b", needs=["a"]))
    commits = [*run["b"].landed, *run["a"].landed]

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=True, with_dependants=True)

    assert [run[name].chore.source for name in ("revert-1", "revert-2")] == commits
    assert run.running == ["a"]
    run.finish_all()
    assert (run.phase, run.root.spent) == ("GOAL_COMPLETE", 4)


def test_nothing_lands_for_the_owner_while_rejected_work_is_still_there(drive):
    run = finished(drive, task("a"), verify="suite")
    run.failing.add("suite")

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=False)

    assert run.refusal(ready_to_land.check_landable, partial=True) == "not-proven"
    assert run.refusal(cancel_skip_reject.skip, run["revert-1"], OWNER) == "needed"
    assert "none of the reverted work comes back" in run.launch("revert-1").grant.handoff


def test_a_reopened_task_can_still_be_rejected(drive):
    run = finished(drive, task("a"))
    run.do(answers.retry, run["a"], "", (), "owner")

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=False)

    assert (run["revert-1"].result, run.running) == ("passed", [])


def test_a_waiver_does_not_outlive_the_work_that_it_was_about(drive):
    run = drive(task("a", acceptance=[row(check="true"), row("A2", lane="manual-ui")]))
    run.finish_all()
    run.do(evidence.waive, run.row("A2"), OWNER)

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=True)
    run.finish_all()

    assert run.reasons == ["evidence-needed"]


def test_only_landed_work_of_a_live_root_can_be_rejected(drive):
    run = drive({"id": "g"}, task("a", parent="g"), task("b"))
    run.finish("a")

    for name in ("g", "b"):
        assert run.refusal(cancel_skip_reject.reject, run[name], OWNER, redo=False) == "not-landed"
    run.do(phases.cancel)
    assert run.refusal(cancel_skip_reject.reject, run["a"], OWNER, redo=False) == "cancelled"


def test_a_sync_starts_no_plan_and_reopens_no_landed_root(drive):
    waiting, landed = drive(task("a"), start=False), finished(drive, task("a"))
    landed.do(ready_to_land.deliver, landed.root.tip, "main", landed.root.tip, (), None)

    waiting.do(syncs_and_reverts.sync, "main", waiting.someone_commits())

    assert (waiting["sync-1"].result, waiting.root.spent) == ("passed", 0)
    assert landed.refusal(syncs_and_reverts.sync, "main", "newer") == "landed"
