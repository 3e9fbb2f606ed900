"""What each outcome costs."""

import pytest

from agentflowd.core.launch import finished_launch, outages
from agentflowd.core.model import Work
from agentflowd.core.model.facts import Exit, WorkerOutput
from agentflowd.core.owner import cancel_skip_reject
from tests.simulation import by_hand
from tests.support.daemon import eventually, task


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


def counting(project, fails_on):
    """Counts the runs with the work. Without it, the check fails."""
    count = project.signals / "runs"
    fails = f"case $(wc -l < {count}) in {fails_on}) exit 1;; esac"
    return f"test -f a.txt || exit; echo >> {count}; {fails}"


def test_a_check_that_fails_once_then_passes_twice_is_flaky_and_goes_on(project):
    status = project.run(task("a", check=counting(project, "1")))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 1)
    assert "flaky" in status["tasks"][0]["why"]
    assert project.signalled("runs").count("\n") == 4  # Three, and the final re-check.


def test_a_check_that_fails_passes_and_fails_again_has_failed(project):
    project.run(task("a", check=counting(project, "1|3")))

    assert setbacks(project) == [("check-failed", True)]


def test_a_program_that_the_diff_removed_is_the_writers_failure(project):
    project.repo.commit({"tool": "#!/bin/sh\n"})

    project.run(task("a", "rm -f tool", check="exec ./tool", writes=["tool"]))

    assert setbacks(project)[0] == ("check-failed", True)


def test_a_merge_conflict_goes_back_with_markers_and_does_not_fail_the_approach(project):
    project.policy(shared=["list"])
    second = """if [ $ATTEMPT = 1 ]; then await go; echo b > list
    else signal seen < list; printf 'a\\nb\\n' > list; fi"""
    project.start(task("a", "echo a > list", check="true"), task("b", second, check="true"))
    eventually(lambda: project.states()["a"] == "done")

    project.signal("go")

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert setbacks(project) == [("merge-conflict", False)]
    assert "<<<<<<<" in project.signalled("seen")
    assert project.staged("list") == "a\nb"


def test_one_bad_task_in_a_batch_is_singled_out(project):
    runs, hold = project.signals / "runs", project.signals / "go"
    verify = f"""echo >> {runs}
    if ls *.txt; then until [ -e {hold} ]; do sleep 0.02; done; fi; ! test -f t5.txt"""
    project.policy(verify=verify, max_workers=8, limits={"same_approach_failures": 1})
    late = "await first; echo > $TASK.txt"
    project.start(task("t0"), *(task(f"t{n}", late) for n in range(1, 8)))
    eventually(lambda: project.states()["t0"] == "landing")
    project.signal("first")
    eventually(lambda: set(project.states().values()) == {"landing"})

    project.signal("go")

    project.wait()
    assert [name for name, state in project.states().items() if state != "done"] == ["t5"]
    assert setbacks(project) == [("check-failed", True)]
    assert max(len(e["data"]["tasks"]) for e in project.events("batch-formed")) == 7
    assert project.repo.git("rev-list", "--count", "main..agentflow/goal") == "7"


def test_a_failure_only_once_merged_does_not_fail_the_approach(project):
    project.policy(verify="! { grep -s on a.txt && grep -s on b.txt; }")
    second = "await go; if [ $ATTEMPT = 1 ]; then echo on; else echo off; fi > b.txt"
    project.start(task("a", "echo on > a.txt"), task("b", second))
    eventually(lambda: project.states()["a"] == "done")

    project.signal("go")

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert setbacks(project) == [("failed-once-merged", False)]


def test_a_failed_final_recheck_is_a_request_that_retry_answers_on_the_tip(project):
    first = task("a", "echo a > a.txt; rm -f b.txt", check="test -f a.txt && ! test -f b.txt")
    first["writes"] = ["a.txt", "b.txt"]
    second = task("b", needs=["a"])
    second["acceptance"][0]["final"] = False

    status = project.run(first, second)

    assert project.reasons() == ["final-check"]
    assert status["completion_audit"]["blocking"] == ["a"]
    project.ctl("retry", "a")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.staged() == ["README.md", "a.txt"]


def test_the_cap_stops_dispatch_and_offers_the_revision_that_would_finish(project):
    project.policy(limits={"launch_multiplier": 1})

    status = project.run(task("a", "[ $ATTEMPT = 1 ] || echo > a.txt"))

    [request] = status["requests"]
    assert request["reason"] == "launch-cap"
    assert request["commands"][0].startswith("agentflowctl budget revise --new-cap 2 ")
    project.ctl("budget", "revise", "--new-cap", 2, "--reason", "One more try")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_retry_may_widen_the_boundary(project):
    project.policy(limits={"same_approach_failures": 1})
    project.run(task("a", "echo > a.txt; echo > more.txt"))

    project.ctl("retry", "a", "--allow", "more.txt")

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert "more.txt" in project.staged()


def test_the_handoff_tells_the_worker_all_that_it_needs(project):
    delivers = """echo > a.txt; answer '{"summary": "The key is in the drawer"}'"""

    project.run(
        task("a", delivers), task("b", 'signal told < "$HANDOFF"; echo > b.txt', needs=["a"])
    )

    told = project.signalled("told")
    for part in (
        "# Task b: Make b",
        "Change only `b.txt`",
        "Git is read-only",
        "- A1: It is there (checked by `test -f b.txt`)",
        "changing a.txt",
        "> The key is in the drawer",
        "$AGENTFLOW_INBOX/result.json",
    ):
        assert part in told


def test_a_halted_root_stays_halted_across_a_restart(own_project):
    project = own_project
    project.run(task("a", ":"))

    project.daemon.restart()

    status = project.wait()
    assert (status["state"], status["budget"]["launches"]) == ("USER_ACTION_REQUIRED", 2)
    assert project.events()[-1]["type"] in ("leased", "notified")


def test_land_never_overwrites_uncommitted_changes(project):
    project.run(task("a", "echo new > README.md", check="true", writes=["README.md"]))
    (project.repo.path / "README.md").write_text("Mine")

    assert "uncommitted" in project.ctl("land", status=1).lower()

    assert (project.repo.path / "README.md").read_text() == "Mine"
    assert project.status()["state"] == "GOAL_COMPLETE"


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
