"""What a later approval or start takes over from an earlier one."""

import pytest

from agentflowd.core.flow import phases
from agentflowd.core.owner import answers, cancel_skip_reject
from tests.simulation.by_hand import OWNER, task


def test_removed_tasks_are_reverted_newest_first(drive):
    run = drive(task("a"), task("b", needs=["a"]), task("c", needs=["b"]), task("kept"))
    run.finish_all()
    landed = [run[name].landed[0] for name in "cba"]

    run.revise(task("kept"))

    assert [run[f"revert-{n}"].chore.source for n in (1, 2, 3)] == landed
    assert run["revert-2"].spec.needs == ("revert-1",)


def test_a_deadline_that_has_passed_does_not_halt_a_later_start(drive):
    run = drive(task("a"), start=False)
    run.do(phases.start, until=run.now + 60)
    run.do(phases.pause)
    run.do(phases.start, now=run.now)
    assert run.root.until == run.now + 60
    run.do(phases.pause)
    run.finish("a")
    run.revise(task("a"), task("b"))
    run.now += 61

    run.do(phases.start, now=run.now)

    assert (run.running, run.reasons) == (["b"], [])


def test_a_deadline_ends_with_the_goal(drive):
    run = drive(task("a"), start=False)
    run.do(phases.start, until=run.now + 60)
    run.finish_all()
    run.now += 61

    run.do(cancel_skip_reject.reject, run["a"], OWNER, redo=True)

    assert (run.running, run.reasons) == (["a"], [])


@pytest.mark.parametrize(
    ("finished", "change", "allowed"),
    [
        (False, {}, ["extra"]),
        (False, {"writes": ["narrow"]}, []),
        (False, {"prompt": "Something else"}, []),
        (True, {}, []),
    ],
)
def test_an_allowance_outlasts_an_approval_only_for_open_work_that_stays(
    drive, finished, change, allowed
):
    run = drive(task("a"))
    run.do(cancel_skip_reject.cancel_task, run["a"])
    run.do(answers.retry, run["a"], "", ["extra"], "owner")
    if finished:
        run.finish_all()

    run.revise(task("a", **change), task("b"))

    assert run["a"].allowed == allowed
