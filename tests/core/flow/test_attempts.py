"""What each outcome costs."""

import pytest

from agentflowd.core.launch import finished_launch, outages
from agentflowd.core.model import Work
from agentflowd.core.model.facts import Exit, WorkerOutput
from agentflowd.core.owner import cancel_skip_reject
from tests.simulation import by_hand
from tests.support.daemon import task


def setbacks(project):
    return [
        (e["data"]["setback"], e["data"]["fails_approach"]) for e in project.events("sent-back")
    ]


@pytest.mark.parametrize(
    ("mistake", "setback"),
    [
        ("echo > a.txt; echo > stray.txt", "outside-writes"),
        ("echo > a.txt; exit 3", "no-result"),
        (":", "empty-diff"),
        ("""echo > a.txt; answer '{"outcome": "failed"}'""", "worker-failed"),
        ("printf '<<<<<<< ours\\n=======\\n>>>>>>> theirs\\n' > a.txt", "conflict-markers"),
    ],
)
def test_a_mistake_goes_back_to_the_writer_and_fails_the_approach(project, mistake, setback):
    work = f"if [ $ATTEMPT = 1 ]; then {mistake}; else rm -f stray.txt; echo a > a.txt; fi"

    status = project.run(task("a", work))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
    assert setbacks(project) == [(setback, True)]
    assert project.staged() == ["README.md", "a.txt"]


def test_a_timeout_goes_back_to_the_writer_with_its_work(project):
    project.run(task("a", "echo $ATTEMPT >> a.txt; await never", timeout=1.5))

    assert setbacks(project) == [("timeout", True)] * 2
    assert project.reasons() == ["same-approach-limit"]


def test_a_program_that_the_diff_removed_is_the_writers_failure(project):
    project.repo.commit({"tool": "#!/bin/sh\n"})

    project.run(task("a", "rm -f tool", check="exec ./tool", writes=["tool"]))

    assert setbacks(project)[0] == ("check-failed", True)


def test_retry_may_widen_the_boundary(project):
    project.policy(limits={"same_approach_failures": 1})
    project.run(task("a", "echo > a.txt; echo > more.txt"))

    project.ctl("retry", "a", "--allow", "more.txt")

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert "more.txt" in project.staged()


def test_a_retry_that_never_ran_leaves_the_earlier_work_in_place():
    run = by_hand.ByHand(by_hand.task("a"), failing=["check a"])
    run.finish("a")
    earlier, launch = run["a"].work, run.launch("a")
    run.commit(lambda root: cancel_skip_reject.cancel_task(root, run["a"]))
    run.commit(lambda root: outages.launch_exited(root, launch, Exit(ending="stopped"), run.now))
    nothing = finished_launch.Diff(work=Work(commit=run.root.tip, base=run.root.tip, ref="L2"))

    run.commit(
        lambda root: finished_launch.consume(root, launch, WorkerOutput(commit=root.tip), nothing)
    )

    assert run["a"].work == earlier
