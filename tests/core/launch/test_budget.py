from agentflowd.core.chat import rotation
from agentflowd.core.flow import attempts, lease, phases
from agentflowd.core.launch import budget
from agentflowd.core.model import Decision
from agentflowd.core.owner import answers, cancel_skip_reject
from agentflowd.views.budget import budget_view
from tests.simulation.by_hand import OWNER, ROUTE, task

TIGHT = {"limits": {"launch_multiplier": 1}}


def test_the_cap_counts_launchable_tasks_and_review_passes(drive):
    wait = {"id": "wait", "class": "external_wait"}
    run = drive({"id": "g"}, task("a", parent="g"), task("b", review=True), wait)

    assert (run.root.launchable, run.root.cap) == (4, 8)


def test_growth_retries_fallback_rotation_and_restarts_never_raise_or_reset_the_cap(drive):
    routes = {"coding": ROUTE | {"fallback": "other"}, "other": ROUTE | {"model": "claude-opus-5"}}
    run = drive(task("a"), failing=["check a"], policy={"routes": routes})
    run.finish("a", exit={"trouble": {"kind": "unknown-model"}})
    assert run.launch("a").route == "other"
    run.finish("a")
    run.failing.clear()
    run.finish("a")

    run.do(rotation.rotate)
    run.do(lease.take, lease.successor(run.root, "home", "restarted"))
    run.do(lease.take, lease.successor(run.root, "home", "taken", "second"))
    run.revise(task("a"), task("fix"), policy={"limits": {"launch_multiplier": 50}})
    run.do(phases.start)

    assert (run.root.spent, run.root.cap, run.reasons) == (2, 2, ["launch-cap"])


def test_a_revision_keeps_earlier_caps_and_what_was_used_by_then(drive):
    run = drive(task("a"), failing=["check a"], policy=TIGHT)
    run.finish("a")
    assert run.refusal(budget.revise, 0, OWNER) == "cap-too-low"
    assert run.refusal(budget.revise, 5, Decision(by="owner")) == "no-decision"

    run.do(budget.revise, budget.enough(run.root), OWNER)
    run.do(budget.revise, 9, OWNER)

    view = budget_view(run.root)
    assert [(r.earlier_cap, r.cap, r.launches) for r in view.revisions] == [(1, 2, 1), (2, 9, 2)]
    assert (view.frozen_cap, view.cap, run.running) == (1, 9, ["a"])


def test_the_measures_are_reported_apart(drive):
    run = drive(
        {"id": "g"},
        task("a", parent="g"),
        task("b", needs=["g"]),
        task("c"),
        task("d", needs=["b"]),
        {"id": "wait", "class": "external_wait"},
    )
    run.do(cancel_skip_reject.skip, run["d"], OWNER)

    view = budget_view(run.root)

    assert (view.launches, view.active, view.open_tasks) == (2, 2, 5)
    assert (view.serial_path, view.external_waits) == (2, 1)


def test_the_forecast_warns_before_small_overruns_exhaust_the_cap(drive):
    later = [task(name, needs=["a"]) for name in "bcd"]
    policy = {"max_workers": 1, "limits": {"launch_multiplier": 1.5}}
    run = drive(task("a"), *later, failing=["check a"], policy=policy)
    run.finish("a")
    assert budget_view(run.root).will_last
    run.failing.clear()

    run.finish("a")

    view = budget_view(run.root)
    assert (view.launches, view.cap, view.forecast, view.will_last) == (3, 6, 7, False)


def test_the_spend_cap_stops_dispatch_and_names_what_it_cannot_see(drive):
    plan = task("a"), task("b", needs=["a"]), task("c", needs=["b"])
    run = drive(*plan, policy={"limits": {"spend_usd": 2}})
    run.finish("a", exit={"usage": {"input_tokens": 9}})
    run.finish("b", exit={"usage": {"input_tokens": 9, "list_price_usd": 2}})
    assert (run.reasons, run["b"].result, run.running) == (["spend-cap"], "passed", [])
    assert budget_view(run.root).unpriced_launches == 1

    run.revise(*plan, policy={"limits": {"spend_usd": 5}})

    assert run.running == ["c"]


def test_the_time_cap_lets_running_work_land_and_starts_no_more(drive):
    run = drive(task("a"), task("b", needs=["a"]), start=False)
    run.do(phases.start, until=run.now + 60)
    run.now += 60
    run.finish("a")
    assert (run.reasons, run["a"].result, run.running) == (["deadline"], "passed", [])

    run.do(phases.start)

    assert run.running == ["b"]


def exhausted(drive, **fields):
    run = drive(
        task("a", **fields), failing=["check a"], policy={"limits": {"launch_multiplier": 9}}
    )
    run.finish_all()
    assert (run.reasons, run.root.spent) == (["same-approach-limit"], 2)
    return run


def test_a_failure_is_recorded_before_the_next_attempt_is_scheduled(drive):
    kinds = [event.kind for _, event in exhausted(drive).journal]

    order = [kind for kind in kinds if kind in ("sent-back", "launch-reserved")]
    assert order == ["launch-reserved", "sent-back"] * 2


def test_a_replacement_task_cannot_repeat_a_blocked_approach(drive):
    run = exhausted(drive, approach="polling")

    run.revise(task("again", approach="polling"), task("other", approach="webhook"))
    assert (run.running, run.request.task) == (["other"], "again")
    assert run.refusal(budget.allow_approach, "polling", Decision(by="owner")) == "no-decision"

    run.do(budget.allow_approach, "polling", OWNER)
    assert run.running == ["again", "other"]


def test_rewording_a_task_frees_its_own_approach_but_not_a_named_one(drive):
    named, own = exhausted(drive, approach="polling"), exhausted(drive)

    named.revise(task("a", approach="polling", prompt="Try harder"))
    own.revise(task("a", prompt="Try harder"))

    assert (named.running, own.running) == ([], ["a"])


def test_a_retry_past_the_limit_needs_guidance_which_reaches_the_worker(drive):
    run = exhausted(drive)
    assert run.refusal(answers.retry, run["a"], "", (), "owner") == "needs-guidance"
    run.do(cancel_skip_reject.skip, run["a"], OWNER)
    assert run.refusal(answers.retry, run["a"], "", (), "owner") == "needs-guidance"

    run.do(answers.retry, run["a"], "Mock the clock", (), "owner")

    assert "Mock the clock" in run.launch("a").grant.handoff


def test_failures_that_the_owner_records_count_too(drive):
    run = drive(task("a", approach="polling"), start=False)
    run.do(attempts.record_approach, "polling", None)
    run.do(attempts.record_approach, "a", None)

    run.do(phases.start)

    assert (run.reasons, run.root.spent) == (["same-approach-limit"], 0)
