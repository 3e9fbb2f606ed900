from tests.core.flow.test_attempts import setbacks
from tests.support.daemon import eventually, task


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
