import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentflowd.store import locks
from tests.host.helpers import lines
from tests.support.daemon import eventually


def test_racing_clients_start_one_daemon(own_project):
    (own_project.repo.path / "agentflowd.py").write_text("raise SystemExit('the wrong module')")
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(own_project.client, "start") for _ in range(3)]
    assert all("No plan is approved here" in client.result().stderr for client in clients)
    [entry] = map(json.loads, lines(own_project.daemon.home / "state/daemon.log"))
    assert entry["event"] == "listening"


@pytest.mark.thorough
def test_client_waits_out_a_daemon_that_is_leaving(own_project):
    state = own_project.daemon.home / "state"
    state.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        with locks.try_lock(state / "daemon.lock"):
            client = pool.submit(own_project.client, "start")
            eventually(lambda: "already running" in str(lines(state / "daemon.log")))
        assert "No plan is approved here" in client.result().stderr


def test_daemon_that_cannot_start_has_the_last_word(own_project):
    own_project.daemon.env["AGENTFLOW_HOME"] += "x" * 100
    done = own_project.client("start")
    assert done.returncode == 1
    assert "set AGENTFLOW_HOME to a shorter folder" in done.stderr


def test_home_that_is_a_file_is_named(own_project):
    own_project.daemon.home.touch()
    done = own_project.client("start")
    assert done.returncode == 1
    assert "AGENTFLOW_HOME must name a folder" in done.stderr


def test_client_of_another_version_says_so_and_still_works(project):
    newer = "import agentflowctl as c; c.__version__ = '99'; import agentflowctl.__main__ as m"
    done = subprocess.run(
        [sys.executable, "-c", f"{newer}; m.main()", "status", "--json"],
        cwd=project.repo.path,
        env=project.daemon.env,
        capture_output=True,
        text=True,
    )
    assert "this client is 99. Run `agentflowctl shutdown`" in done.stderr
    assert json.loads(done.stdout)["roots"] == []
    assert "this client is" not in project.ctl("status")
