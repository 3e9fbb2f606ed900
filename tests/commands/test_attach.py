"""The owner takes over a parked task on a real terminal."""

import time

import pytest

from tests.runners.rig import require
from tests.support.daemon import eventually, task
from tests.support.model_server import ModelServer, Work

ASKS = """echo draft > a.txt; answer '{"outcome": "blocked", "question": "Which word?"}'"""
FINAL = "grep -q final a.txt"


def parked(project, **fields):
    project.run(task("a", ASKS, check=FINAL, **fields))
    assert project.reasons() == ["question"]


def session(terminals, project, *options):
    screen = terminals(project, "attach", "a", *options)
    screen.shows("Opening the session of a")
    screen.type("echo ready-$((1 + 1))")
    screen.shows("ready-2")
    return screen


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
@pytest.mark.sample("bubblewrap")
def test_a_session_is_confined_and_its_work_is_checked_and_reviewed(project, terminals, sandbox):
    project.policy(reviewer=True, sandbox={"mode": require(sandbox)})
    parked(project, review=True)
    screen = session(terminals, project)

    screen.type("echo sleeping-$((1 + 1)) > $TMPDIR/said; tail -f $TMPDIR/said")
    screen.shows("sleeping-2")
    screen.press("C-c")
    screen.type(f"touch {project.folder}/escaped; cat {project.daemon.home}/state/owner.key")
    screen.type("echo final >> a.txt; stty size; exit")
    shown = screen.shows("40 120", "changes 1 file: a.txt", "Hand it in")
    screen.type("y")
    screen.shows("a goes on to its checks", "exit 0")

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.staged("a.txt") == "draft\nfinal"
    assert len(project.events("verdict-given")) == 2
    assert project.status()["budget"]["launches"] == 3
    assert project.daemon.key.strip() not in shown
    assert not (project.folder / "escaped").exists()


def test_work_outside_the_boundary_is_kept_but_cannot_be_handed_in(project, terminals):
    parked(project)
    screen = session(terminals, project, "--yes")
    screen.type("echo final > a.txt; touch stray; exit")

    screen.shows("outside its write boundary: stray", "exit 2")
    assert project.reasons() == ["question"]
    assert "+final" in project.get("diff", task="a").text
    work = project.events("work-kept")[-1]["data"]["work"]
    project.post(
        "attach/hand-in", task="a", commit=work["commit"], generation=1, refused="outside-writes"
    )


@pytest.mark.thorough
def test_work_that_fails_its_check_does_not_land(project, terminals):
    parked(project)
    screen = session(terminals, project, "--yes")
    screen.type("echo wrong > a.txt; exit")
    screen.shows("exit 0")

    project.wait()
    assert project.events("sent-back")[0]["data"]["setback"] == "check-failed"
    assert "a.txt" not in project.staged()


def test_an_assent_to_earlier_work_does_not_cover_what_a_session_changed(project, terminals):
    work = "echo final > a.txt; touch conftest.py"
    project.run(task("a", work, check=FINAL, writes=["**"]))
    assert project.reasons() == ["tests-changed"]
    screen = session(terminals, project)
    screen.type("echo unchecked > a.txt; exit")
    screen.shows("Hand it in")
    screen.type("n")
    screen.shows("exit 2")

    project.post("answer", id="R1", text="approve", refused="unknown-request")
    assert project.reasons() == ["cancelled"]


@pytest.mark.thorough
def test_a_session_outlasts_the_daemon_and_a_closed_terminal_keeps_its_work(own_project, terminals):
    project = own_project
    parked(project)
    screen = session(terminals, project)
    project.daemon.restart()
    project.post("attach", task="a", refused="attached")
    screen.type("echo final > a.txt; (setsid sleep 600 &); echo done-$((1 + 1))")
    screen.shows("done-2")

    screen.close()

    eventually(lambda: "+final" in project.get("diff", task="a").text)
    assert project.reasons() == ["question"]
    assert not [each for each in project.daemon.workers() if "sleep" in each.info["cmdline"]]


def test_a_session_that_never_began_leaves_the_earlier_work(project):
    parked(project)
    project.post("attach", task="a")
    opened = project.post("attach", task="a")

    assert project.post("attach/close", session=opened["name"])["paths"] == ["a.txt"]
    assert "+draft" in project.get("diff", task="a").text


def test_attach_follows_a_launch_without_a_pane_and_refuses_the_rest(project, terminals):
    project.start(task("a", "echo busy; signal a; await go"), task("b", needs=["a"]))
    project.signalled("a")

    terminals(project, "attach", "a").shows("has no pane", "busy")
    project.post("attach", task="b", refused="not-parked")
    assert "needs a terminal" in project.ctl("attach", "a", status=1)


def trusts(screen):
    """One step towards yes. Claude Code drops or undoes keys that come soon after its question,
    and nothing shows when it is ready, so each step looks at a screen that has had time to rest."""
    time.sleep(3)
    shown = screen.text()
    if "Trust this" in shown:
        screen.press("Enter" if "\u276f Yes" in shown else "Down")
    return "Which word?" in shown


@pytest.mark.thorough
def test_claude_codes_own_session_is_resumed(own_project, terminals):
    project = own_project
    asks = Work(["echo draft > a.txt"], {"outcome": "blocked", "question": "Which word?"})
    with ModelServer(lambda request: asks) as server:
        project.daemon.env |= server.environment("claude")
        project.policy(routes={"coding": server.route("claude")})
        parked(project)

        screen = terminals(project, "attach", "a", lines=60)

        screen.shows("Trust this")
        eventually(lambda: trusts(screen))
        screen.shows("Which word?")
