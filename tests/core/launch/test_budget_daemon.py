from tests.support.daemon import task


def test_the_cap_stops_dispatch_and_offers_the_revision_that_would_finish(project):
    project.policy(limits={"launch_multiplier": 1})

    status = project.run(task("a", "[ $ATTEMPT = 1 ] || echo > a.txt"))

    [request] = status["requests"]
    assert request["reason"] == "launch-cap"
    assert request["commands"][0].startswith("agentflowctl budget revise --new-cap 2 ")
    project.ctl("budget", "revise", "--new-cap", 2, "--reason", "One more try")
    assert project.wait()["state"] == "GOAL_COMPLETE"
