"""`runner = "tmux"` on a real tmux, and `"herdr"` on a scripted Herdr."""

import json
import shutil
import subprocess

import pytest

from tests.runners.panes.herdr_server import HerdrServer
from tests.support.daemon import WORKTREE, eventually, task
from tests.support.terminal import CLIENT, Screen

HELD = (
    'echo "hello from $TASK"; signal $TASK < "$AGENTFLOW_CONTRACT"; await go; '
    f'echo "$AGENTFLOW_SLOT $({WORKTREE})" > $TASK.txt'
)


def pane_of(project, name):
    return json.loads(project.signalled(name))["pane"]


def shown(tmux, pane):
    _, session, window = pane.split(":")
    return tmux("capture-pane", "-p", "-t", f"={session}:={window}")


def test_a_pane_shows_the_output_and_closing_it_loses_nothing(paned, terminals):
    tmux = paned.daemons_tmux
    paned.start(task("a", HELD, runner="tmux"), task("b", HELD))
    pane = pane_of(paned, "a")
    eventually(lambda: "hello from a" in shown(tmux, pane))
    assert pane_of(paned, "b") is None

    tmux.close()
    screen = terminals(paned, "attach", "a")
    screen.shows("hello from a")
    paned.signal("go")

    assert paned.wait()["state"] == "GOAL_COMPLETE"
    assert paned.status()["budget"]["launches"] == 2
    (slot_a, tree_a), (slot_b, tree_b) = (paned.staged(f"{n}.txt").split() for n in "ab")
    assert slot_a != slot_b and tree_a != tree_b
    screen.shows("exit 0")
    assert tmux.windows() == []


@pytest.mark.thorough
def test_panes_go_to_the_owners_running_tmux_and_outlast_a_restart(paned):
    tmux = paned.owners_tmux
    shell = Screen(tmux, paned.repo.path, ["sh"], 100, 30, {})
    paned.policy(runner="tmux")
    later = "; echo afterwards; await end"
    paned.start(task("a.1", HELD + later), task("b", HELD))
    pane = pane_of(paned, "a.1")
    eventually(lambda: "hello from a.1" in shown(tmux, pane))
    pane_of(paned, "b")

    paned.daemon.restart()
    paned.signal("go")

    eventually(lambda: "afterwards" in shown(tmux, pane))
    assert shown(tmux, pane).count("hello from a.1") == 1
    eventually(lambda: len(tmux.windows()) == 2)
    assert paned.daemons_tmux.windows() == []

    # From inside that tmux, `attach` moves the client there.
    argv = ["env", "-u", "TMUX", "tmux", "-S", tmux.socket, "attach", "-t", shell.target]
    outer = Screen(paned.daemons_tmux, "/", argv, 100, 30, {})
    eventually(lambda: tmux("list-clients"))
    shell.type(" ".join([*CLIENT, "attach", "a.1"]))
    outer.shows("afterwards")


@pytest.mark.parametrize("runner", ["tmux", "herdr"])
def test_a_missing_multiplexer_blocks_approval(project, tmp_path, runner):
    (tmp_path / "bin").mkdir()
    for program in ("git", "sh"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    plan = project.plan(task("a", runner=runner)).read_text()

    reply = project.daemon.http.post(
        "/v1/approve",
        params={"repo": str(project.repo.path)},
        headers={"authorization": f"Bearer {project.daemon.key}"},
        json={"plan": plan, "path": str(tmp_path / "bin")},
    )

    assert not reply.is_success
    assert f"needs {runner}, which is not on the approved PATH" in reply.json()["message"]


@pytest.mark.thorough
def test_herdr_gets_one_workspace_and_a_tab_for_each_launch(paned, tmp_path, terminals):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "herdr").write_text('#!/bin/sh\necho "herdr was given: $*"\n')
    (tmp_path / "bin" / "herdr").chmod(0o755)
    paned.daemon.env["PATH"] += f":{tmp_path}/bin"
    paned.policy(runner="herdr")
    tasks = [task("a", HELD), task("b", HELD), task("c", needs=["a"])]
    plan = paned.plan(*tasks)
    assert "needs a running Herdr" in paned.ctl("approve", plan, "--yes", status=1)

    with HerdrServer(paned.daemon.env["HERDR_SOCKET_PATH"]) as herdr:
        herdr.protocol = 19
        assert "update Herdr" in paned.ctl("approve", plan, "--yes", status=1)
        herdr.protocol = 20
        paned.start(*tasks)
        terminal = pane_of(paned, "a").removeprefix("herdr:")
        pane_of(paned, "b")
        terminals(paned, "attach", "a").shows(f"herdr was given: terminal attach {terminal}")
        assert (len(herdr.workspaces), len(herdr.panes)) == (1, 2)

        herdr.refuses = "layout.apply"
        paned.signal("go")
        assert paned.wait()["state"] == "GOAL_COMPLETE"

    assert paned.events("launch-authorised")[-1]["data"]["pane"] is None
    assert "hello from a" in subprocess.check_output(herdr.commands[terminal], env={}, text=True)
