from tests.support.daemon import task


def test_a_halted_root_stays_halted_across_a_restart(own_project):
    project = own_project
    project.run(task("a", ":"))

    project.daemon.restart()

    status = project.wait()
    assert (status["state"], status["budget"]["launches"]) == ("USER_ACTION_REQUIRED", 2)
    assert project.events()[-1]["type"] in ("leased", "notified")
