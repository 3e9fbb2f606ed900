"""Notifications from a real daemon."""

import json

import pytest

from tests.host.helpers import script
from tests.support.daemon import eventually, task
from tests.support.repos import write

ASKS = """[ "$ATTEMPT" = 1 ] && answer '{"outcome": "blocked", "question": "Which port?"}'
echo a >a.txt"""


def configure(project, text):
    write(project.daemon.folder, {"user/.config/agentflow/notify.toml": text})


@pytest.mark.thorough
def test_request_halt_and_completion_are_told_once_each_across_restarts(own_project, webhook):
    project = own_project
    configure(project, f'webhook = "{webhook.url}"')

    def told(count):
        eventually(lambda: len(project.events("notified")) >= count)

    assert project.run(task("a", ASKS))["state"] == "USER_ACTION_REQUIRED"
    told(2)
    project.daemon.restart()
    project.post("answer", id="R1", text="8080")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    told(3)
    notices = [json.loads(post.body) for post in webhook.posts]
    assert [notice["kind"] for notice in notices] == ["request", "halt", "completion"]
    assert "Which port?" in notices[0]["body"]
    assert "s3cret" not in project.daemon.log


@pytest.mark.thorough
def test_hanging_notifier_holds_up_neither_work_nor_shutdown(own_project):
    project = own_project
    script(project.daemon.folder / "user/tell", f"touch {project.signals}/telling; exec sleep 600")
    configure(project, 'command = ["~/tell"]\ntimeout = 300')
    project.run(task("a", ASKS))
    project.signalled("telling")
    project.post("answer", id="R1", text="8080")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.daemon.kill(15) == 0
