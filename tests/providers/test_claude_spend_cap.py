"""The spend cap, on the price that the real Claude Code reports."""

import pytest

from tests.support.daemon import task
from tests.support.model_server import Work


@pytest.mark.thorough
def test_the_spend_cap_halts_a_root_until_a_higher_one_is_approved(own_project, server):
    project, tasks = own_project, (task("a"), task("b", needs=["a"]))
    project.daemon.env |= server.environment("claude")
    server.script = lambda request: Work([f"echo done > {request.contract['task']}.txt"])
    routes = {"coding": server.route("claude")}
    project.policy(routes=routes, limits={"spend_usd": 0.000001})

    status = project.run(*tasks)

    assert (status["budget"]["launches"], project.reasons()) == (1, ["spend-cap"])
    assert project.states()["a"] == "done"
    project.policy(routes=routes, limits={"spend_usd": 100})
    project.approve(*tasks)
    assert project.wait()["state"] == "GOAL_COMPLETE"
