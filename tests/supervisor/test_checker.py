"""How many runs a plan costs, and in which order they come."""

import pytest

from agentflowd.core.model import CommandRun, Phase
from agentflowd.core.owner import answers
from tests.simulation import plans
from tests.simulation.night import Night
from tests.simulation.owner import Owner
from tests.simulation.plans import task

FAILS = CommandRun(status=1)
SUITE = [{"id": "A1", "text": "All is sound", "check": "verify"}]


async def recheck(night):
    assert not await night.call(lambda supervisor: supervisor.command(answers.recheck))
    await night.rest()


def test_a_pass_is_never_run_again_on_its_tree_not_even_by_the_final_check():
    tasks = task("a"), task("b", needs=["a"])
    night = Night(*tasks, verify="verify", plan={"acceptance": SUITE}).tell()

    assert night.root.phase is Phase.GOAL_COMPLETE
    assert {night.runs()[passed] for passed in night.machine.passes} == {1}
    # A row fails twice without its work and passes with it. Only a's is new to the last tree.
    assert night.commands() == {"verify": 3, "has work/a": 4, "has work/b": 3}


def test_a_pause_does_not_make_the_daemon_forget_a_pass():
    async def pausing(night):
        await night.until(lambda: night.root.baseline_proven)
        await Owner(night).pause()
        await Owner(night).start()
        await night.rest()

    night = Night(task("a", acceptance=SUITE), verify="verify").tell(pausing)

    assert (night.root.phase, night.commands()) == (Phase.GOAL_COMPLETE, {"verify": 2})


def test_recheck_runs_anew_even_what_had_passed():
    async def mending(night):
        night.outcomes["tool"] = CommandRun(ending="not-started")
        await night.rest()
        night.outcomes.clear()
        await recheck(night)

    rows = [*task("a")["acceptance"], {"id": "A2", "text": "It runs", "check": "tool"}]
    night = Night(task("a", acceptance=rows)).tell(mending)

    assert night.root.phase is Phase.GOAL_COMPLETE
    assert night.runs()[night.repository.tree(night.root.tip), "has work/a"] == 2


def test_tasks_that_want_one_run_on_the_base_share_it():
    row = [{"id": "A1", "text": "It holds", "check": "true"}]
    night = Night(*(task(name, acceptance=row) for name in "abc")).tell()

    assert night.runs()[night.repository.tree(night.base), "true"] == 1


def test_the_base_is_tried_while_the_agent_thinks():
    async def thinking(night):
        await night.until(lambda: night.checks)
        assert night.machine.workers()

    [check] = Night(task("a")).tell(thinking).checks

    assert (check.command, check.commit) == ("has work/a", check.base)


def test_a_slow_verify_goes_before_the_rows_on_a_busy_machine_and_only_it_seals():
    async def busy(night):
        night.fate.choice = lambda choices: choices[0]  # No core is ever idle.
        await night.until(lambda: any(x.commit != night.base for x in night.checks))
        await night.until(lambda: len(night.commands()) == 2 and night.commands()["verify"] == 2)
        assert [x.command for x in night.checks if x.commit != night.base] == ["verify"]
        await night.rest()

    night = Night(task("a"), verify="verify").tell(busy)

    assert [x.command for x in night.checks if x.seals] == ["verify", "verify"]
    assert {check.base for check in night.checks} == {night.base}


def test_a_repeat_after_a_failure_does_not_seal():
    night = Night(task("a"), verify="verify")
    night.outcomes["verify"] = FAILS

    assert [check.seals for check in night.tell().checks] == [True, False]


def test_work_that_only_verify_checks_shares_a_run_on_the_merged_tree():
    tasks = [task(name, acceptance=SUITE) for name in "abcdef"]
    night = Night(*tasks, verify="verify", max_workers=6).tell()

    assert night.root.phase is Phase.GOAL_COMPLETE
    assert night.commands()["verify"] < len(tasks)


def test_work_that_fails_in_a_shared_run_goes_back_alone_and_unreviewed():
    async def breaking(night):
        await night.until(lambda: len(night.machine.workers()) == 3)
        await night.until(lambda: "work/b" in night.machine.seats["L2"].files)
        night.machine.seats["L2"].files["work/b"] = "broken b\n"
        await night.rest()

    night = Night(*(task(name, acceptance=SUITE) for name in "abc"), verify="verify").tell(breaking)

    back = [r.event for r in night.judge.records if r.event.kind == "sent-back"]
    assert [(event.task, event.setback) for event in back] == [("b", "check-failed")]
    assert (night.root.phase, night.root.reviews_spent) == (Phase.GOAL_COMPLETE, 3)


def test_the_queue_does_not_starve_the_rows_that_would_fill_its_next_batch():
    night = Night(*map(task, "abcdefgh"), verify="verify", max_workers=8, max_checks=1).tell()

    assert night.root.phase is Phase.GOAL_COMPLETE
    assert night.commands()["verify"] <= 5


def test_the_longest_remaining_path_gets_the_first_slot():
    tasks = task("a"), task("b"), task("c"), task("d", needs=["c"])
    night = Night(*tasks, max_checks=1).tell()

    landed = [r.event.task for r in night.judge.records if r.event.kind == "task-finished"]
    assert landed[0] == "c"


def test_workers_start_after_setup_and_before_the_base_is_verified():
    night = Night(task("a"), setup="make", verify="verify").tell()

    kinds = "base-set-up", "launch-authorised", "baseline-settled"
    assert sorted(kinds, key=lambda kind: night.first(kind).seq) == list(kinds)
    assert night.root.phase is Phase.GOAL_COMPLETE


@pytest.mark.parametrize("verify", ["verify", None])
def test_a_broken_setup_is_one_request_and_no_launch(verify):
    night = Night(task("a"), setup="make", verify=verify)
    night.outcomes["true"] = CommandRun(ending="setup-failed", status=1)
    root = night.tell().root

    assert ([request.reason for request in root.requests.values()], root.spent) == (["baseline"], 0)


def test_when_the_base_fails_nothing_more_starts_and_the_first_work_is_kept():
    async def mending(night):
        night.outcomes["verify"] = FAILS
        await night.rest()
        assert (night.root.spent, night.root.failures) == (1, {})
        assert night.commands() == {"verify": 2}
        assert plans.file_of("a") in night.repository.files(night.root.tasks["a"].kept.commit)
        night.outcomes.clear()
        await recheck(night)

    night = Night(task("a"), task("b"), verify="verify", max_workers=1).tell(mending)

    assert (night.root.phase, night.root.spent) == (Phase.GOAL_COMPLETE, 2)
