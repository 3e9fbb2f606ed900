"""What the core makes of a provider's failures."""

import pytest

from agentflowd.core.launch import outages
from agentflowd.core.owner import answers
from tests.simulation.by_hand import ROUTE, ByHand, task

CODEX = {"provider": "codex", "model": "gpt-6-sol", "effort": "medium"}
DAY = 86400


def meets(run, kind, name="a", **details):
    run.finish(name, silent=True, exit={"status": 1, "trouble": {"kind": kind} | details})


def time_passes(run, seconds):
    run.now += seconds
    run.do(outages.lift_expired, run.now)


def test_the_wait_doubles_and_continuations_are_bounded_until_the_owner_looks():
    run = ByHand(task("a"), policy={"limits": {"continuations": 2, "backoff": 10}})
    for wait in (10, 20):
        meets(run, "outage")
        time_passes(run, wait - 1)
        assert run.launch("a").stage == "suspended"
        time_passes(run, 1)
        assert run.launch("a").stage == "running"

    meets(run, "outage")
    time_passes(run, DAY)

    assert (run.phase, run.reasons) == ("USER_ACTION_REQUIRED", ["continuation-limit"])
    run.do(answers.recheck)
    run.finish("a")
    assert (run.phase, run.root.spent, run.root.failures) == ("GOAL_COMPLETE", 1, {})


@pytest.mark.parametrize(("wait", "asked"), [(DAY, []), (DAY + 1, ["usage-limit"])])
def test_only_a_reset_more_than_a_day_away_is_a_request(wait, asked):
    run = ByHand(task("a"))

    meets(run, "usage-limit", resets_at=run.now + wait)

    assert (run.reasons, run.phase == "RUNNING") == (asked, not asked)


@pytest.mark.parametrize(("kind", "wait"), [("usage-limit", 5 * DAY), ("outage", 60), ("login", 0)])
def test_approving_another_provider_moves_an_interrupted_task_to_it_for_free(kind, wait):
    run = ByHand(task("a"))
    meets(run, kind, resets_at=run.now + wait)

    run.revise(task("a"), policy={"routes": {"coding": CODEX}})

    launch = run.launch("a")
    assert (launch.provider, launch.stage, launch.attempt) == ("codex", "running", 1)
    assert (run.reasons, run.root.spent, run["a"].work.paths) == ([], 1, ("a.txt",))


@pytest.mark.parametrize("kind", ["login", "usage-limit", "unknown-model"])
def test_trouble_on_a_route_that_was_replaced_meanwhile_holds_nothing(kind):
    run = ByHand(task("a"))
    run.revise(task("a"), policy={"routes": {"coding": ROUTE | {"provider": "copilot"}}})

    meets(run, kind)

    assert (run.launch("a").provider, run.root.holds, run.root.spent) == ("copilot", {}, 1)


def test_a_revision_that_keeps_the_route_continues_the_same_launch():
    run = ByHand(task("a"))
    meets(run, "login")

    run.revise(task("a"), policy={"max_workers": 2})

    assert (run.launch("a").id, run.launch("a").run) == ("L1", 2)
