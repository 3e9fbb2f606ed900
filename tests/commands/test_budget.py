"""What the owner is told about a cap before it bites."""

from tests.support.daemon import task


def test_status_warns_while_work_runs_that_the_cap_will_not_last(project):
    project.approve(task("a", "signal up; await never"), task("b", needs=["a"]))
    project.post("budget/revise", new_cap=1, reason="Thrift")
    project.post("start")
    project.signalled("up")
    assert any("takes 2 launches" in note for note in project.status()["notes"])


def test_the_time_cap_halts_a_root_until_it_is_started_again(project):
    project.approve(task("a"))
    project.ctl("start", "--until", "2020-01-01T07:00")
    assert (project.wait()["budget"]["launches"], project.reasons()) == (0, ["deadline"])

    project.post("start")

    assert project.wait()["state"] == "GOAL_COMPLETE"
