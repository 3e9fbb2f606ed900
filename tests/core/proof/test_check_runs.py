from tests.core.flow.test_attempts import setbacks
from tests.support.daemon import task


def counting(project, fails_on):
    """Counts the runs with the work. Without it, the check fails."""
    count = project.signals / "runs"
    fails = f"case $(wc -l < {count}) in {fails_on}) exit 1;; esac"
    return f"test -f a.txt || exit; echo >> {count}; {fails}"


def test_a_check_that_fails_once_then_passes_twice_is_flaky_and_goes_on(project):
    status = project.run(task("a", check=counting(project, "1")))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 1)
    assert "flaky" in status["tasks"][0]["why"]
    assert project.signalled("runs").count("\n") == 3


def test_a_check_that_fails_passes_and_fails_again_has_failed(project):
    project.run(task("a", check=counting(project, "1|3")))

    assert setbacks(project) == [("check-failed", True)]
