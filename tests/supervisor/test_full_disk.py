"""The daemon's home and the git directory are each a small tmpfs, in a private mount namespace."""

import json
import os
from contextlib import suppress

import pytest

from tests.host.helpers import lines, script
from tests.host.namespaces import namespaces
from tests.support.daemon import eventually, task
from tests.support.repos import write


@pytest.fixture
def small(own_project):
    daemon = own_project.daemon
    daemon.home.mkdir()
    script(daemon.folder / "user/tell", 'echo "$AGENTFLOW_NOTICE_TITLE" >>told')
    write(daemon.folder, {"user/.config/agentflow/notify.toml": 'command = ["~/tell"]'})
    setup = f"""
    mount -t tmpfs -o size=48m tmpfs {daemon.home}
    cd {own_project.repo.path}
    cp -a .git /run/git; mount -t tmpfs -o size=2m tmpfs .git; cp -a /run/git/. .git
    """
    with namespaces(setup, daemon.env) as inside:
        yield inside


def fill(small, folder, *, leaving):
    filler = small.path(folder / "filler")
    with suppress(OSError):
        filler.write_bytes(bytes(48 << 20))
    os.truncate(filler, filler.stat().st_size - leaving)
    return filler


def told(project):
    return lines(project.daemon.folder / "user/told")


def git(small, project, *arguments):
    done = small.run("git", "-C", project.repo.path, *arguments, env=project.daemon.env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def root_after(small, project, command):
    return json.loads(small.ctl(project, command, "--json"))["roots"][0]


def test_full_disk_pauses_the_root_and_costs_nothing(own_project, small):
    project = own_project
    work = "[ -e a.txt ] || echo early $ATTEMPT >a.txt; signal started; await go"
    small.ctl(project, "run", project.plan(task("a", work)), "--yes", "--detach")
    project.signalled("started")
    acknowledged = small.ctl(project, "events", "--json")
    filler = fill(small, project.daemon.home, leaving=0)
    project.signal("go")  # The worker now fails to write its result.
    eventually(lambda: told(project))
    eventually(lambda: root_after(small, project, "status")["state"] == "PAUSED")
    assert "0 MB free" in small.ctl(project, "doctor", status=1)

    filler.unlink()
    assert root_after(small, project, "wait")["budget"]["launches"] == 1
    assert git(small, project, "show", "agentflow/goal:a.txt") == "early 1\n"
    assert told(project).count("The disk is full") == 1
    small.ctl(project, "shutdown")
    for snapshot in small.path(project.daemon.home).glob("state/roots/*/snapshots/*"):
        snapshot.unlink()
    small.ctl(project, "plan", "check", project.plan_file)  # A new daemon replays the journal.
    assert root_after(small, project, "status")["state"] == "GOAL_COMPLETE"
    assert small.ctl(project, "events", "--json").startswith(acknowledged)


@pytest.mark.parametrize("who", ["worker", "check"])
@pytest.mark.thorough
def test_running_out_of_space_is_not_held_against_the_work(own_project, small, who):
    project = own_project
    needs_room = (
        f"touch {project.signals}/started; until [ -e {project.signals}/go ]; do sleep 0.02; done\n"
        "head -c 8000000 /dev/zero >big; s=$?; rm big; [ $s = 0 ] || exit 1\n"
    )
    work = needs_room * (who == "worker") + "echo a >a.txt"
    check = needs_room * (who == "check") + "test -f a.txt"
    small.ctl(project, "run", project.plan(task("a", work, check=check)), "--yes", "--detach")
    project.signalled("started")
    filler = fill(small, project.daemon.home, leaving=4 << 20)  # The journal still has room.
    project.signal("go")
    eventually(lambda: "The disk is full" in told(project))
    filler.unlink()
    assert root_after(small, project, "wait")["budget"]["launches"] == 1
    assert "flaky" not in small.ctl(project, "events")


@pytest.mark.thorough
def test_full_repository_delays_the_landing_and_stays_sound(own_project, small):
    project = own_project
    plan = project.plan(task("a", "echo a >a.txt; signal started; await go"))
    small.ctl(project, "run", plan, "--yes", "--detach")
    project.signalled("started")
    filler = fill(small, project.repo.path / ".git", leaving=0)
    project.signal("go")
    eventually(lambda: "The disk is full" in told(project))
    filler.unlink()
    assert root_after(small, project, "wait")["budget"]["launches"] == 1
    assert git(small, project, "show", "agentflow/goal:a.txt") == "a\n"
    git(small, project, "fsck", "--strict")
