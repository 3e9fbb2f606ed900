"""What the owner is told about a cap before it bites."""

from tests.support.daemon import task


def test_status_warns_while_work_runs_that_the_cap_will_not_last(project):
    project.approve(task("a", "signal up; await never"), task("b", needs=["a"]))
    project.post("budget/revise", new_cap=1, reason="Thrift")
    project.post("start")
    project.signalled("up")
    assert any("takes 2 launches" in note for note in project.status()["notes"])
