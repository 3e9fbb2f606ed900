import signal

import psutil
import pytest

from tests.commands.demo import start_demo
from tests.support.daemon import eventually
from tests.support.repos import write

TIGHT = "[limits]\nlaunch_multiplier = 1\nsame_approach_failures = 1\n"


def processes_with_home(home):
    found = psutil.process_iter(["environ"])
    return [p for p in found if (p.info["environ"] or {}).get("HOME") == str(home)]


def test_the_demo_catches_a_wrong_attempt_has_a_review_and_leaves_nothing_running(tmp_path):
    write(tmp_path, {".config/agentflow/policy.toml": TIGHT})

    demo = start_demo(tmp_path)

    output, _ = demo.communicate()
    assert demo.returncode == 0, output
    for shown in (
        "scripted",
        "rank: back to its writer",
        "review approves",
        "GOAL_COMPLETE",
        "plans  ####",
    ):
        assert shown in output
    eventually(lambda: not processes_with_home(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == [".config"]


@pytest.mark.parametrize(("ending", "at_work"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
@pytest.mark.sample("True")
def test_an_interrupted_demo_leaves_nothing_running(tmp_path, ending, at_work):
    demo = start_demo(tmp_path)
    if at_work:
        next(line for line in demo.stdout if "attempt 1 started" in line)
    else:
        eventually(lambda: starts_a_daemon(demo))

    demo.send_signal(ending)

    output, _ = demo.communicate()
    assert demo.returncode == 128 + ending, output
    assert "goes on" not in output
    eventually(lambda: not processes_with_home(tmp_path))


def starts_a_daemon(demo):
    found = psutil.process_iter(["ppid", "cmdline"])
    return any(
        p.info["ppid"] == demo.pid and "agentflowd" in (p.info["cmdline"] or ()) for p in found
    )
