from tests.support.daemon import task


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
