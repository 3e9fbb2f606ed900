import os
import pty
import subprocess
import sys

import pytest

from tests.support.daemon import Project, scratch_daemon, task
from tests.support.model_server import ModelServer, unknown_model


@pytest.mark.thorough
def test_run_shows_a_broken_review_route_while_the_first_task_still_works(tmp_path):
    with ModelServer() as server, scratch_daemon() as daemon:
        daemon.env |= server.environment("codex")
        server.fault = lambda request: unknown_model(request.model)
        project = Project(daemon, tmp_path)
        routes = {"review": server.route("codex", model="gpt-6-gone")}
        project.policy(routes=routes | {"unused": server.route("codex")})
        plan = project.plan(task("a", "sleep 600", review=True))
        daemon.start()
        ours, theirs = pty.openpty()
        argv = [sys.executable, "-P", "-m", "agentflowctl", "run", plan, "--yes"]
        client = subprocess.Popen(argv, cwd=project.repo.path, env=daemon.env, stdout=theirs)
        os.close(theirs)
        try:
            with open(ours) as screen:
                fault = next(line for line in screen if line.startswith("FAULT"))
                assert "route review is needed later" in fault
                assert "correct the route's `model`" in next(screen)
        finally:
            client.kill()
            client.wait()
        assert {request.model for request in server.requests} == {"gpt-6-gone"}
        assert (project.status()["state"], project.reasons()) == ("RUNNING", [])
