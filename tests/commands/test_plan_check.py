from tests.support.daemon import task


def check(project, *tasks, try_for=100, **keys):
    text = project.plan(*tasks, **keys).read_text()
    found = project.post("plans/check", plan=text, path=project.daemon.env["PATH"], try_for=try_for)
    return [(warning["kind"], *warning["subjects"]) for warning in found["warnings"]]


def test_checks_are_tried_confined_and_leave_nothing_behind(project):
    outside, opened = project.folder / "escaped", project.signals / "opened"
    project.policy(verify="echo 3 tests failed; false", sandbox={"mode": "off"})
    project.plan(task("a", check=f"touch {outside} {opened}; true"), task("b", tools=["no-such"]))

    output = project.ctl("plan", "check", project.plan_file)

    assert "a/A1: `touch" in output and "already passes" in output and "b/A1" not in output
    assert "`verify` fails on the base (here, without" in output and "3 tests failed" in output
    assert "Not approvable yet. A task needs no-such" in output
    assert not outside.exists() and not opened.exists()
    assert project.repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert len(project.repo.git("worktree", "list").splitlines()) == 1


def test_trying_is_bounded_in_time_and_can_be_turned_off(project):
    assert check(project, task("a", check="sleep 1000"), try_for=0.5) == [("not-tried",)]
    assert check(project, task("a", check="true"), try_for=0) == []
    assert len(project.repo.git("worktree", "list").splitlines()) == 1


def test_a_failing_setup_is_named_once(project):
    assert check(project, task("a"), task("b"), task("c"), setup="false") == [("setup-fails",)]


def test_a_revision_is_tried_on_the_staging_tip_without_its_done_tasks(project):
    project.run(task("a"))

    found = check(project, task("a"), task("b", check="test -s a.txt", writes=["a.txt"]))

    assert found == [("already-passes", "b/A1")]
