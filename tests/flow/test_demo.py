import subprocess
import sys

import psutil

from tests.support.daemon import eventually


def processes_with_home(home):
    found = psutil.process_iter(["environ"])
    return [p for p in found if (p.info["environ"] or {}).get("HOME") == str(home)]


def test_the_demo_catches_a_wrong_attempt_has_a_review_and_leaves_nothing_running(tmp_path):
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    argv = [sys.executable, "-m", "agentflowctl", "demo"]

    done = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for shown in (
        "scripted",
        "rank: back to its writer",
        "review approves",
        "GOAL_COMPLETE",
        "plans  ####",
    ):
        assert shown in done.stdout
    eventually(lambda: not processes_with_home(tmp_path))
    assert not list(tmp_path.iterdir())
