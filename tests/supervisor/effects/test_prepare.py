import subprocess

from tests.support.daemon import WORKTREE, task


def test_a_process_that_enters_the_worktree_during_setup_blocks_the_launch(project):
    signals = project.signals
    in_a_workers = f"{WORKTREE} > {signals}/.in; mv {signals}/.in {signals}/in"
    wait = f"until [ -e {signals}/go ]; do sleep 0.02; done"
    setup = f"case $({WORKTREE}) in */workers/*) {in_a_workers}; {wait};; esac"
    project.policy(setup=setup, sandbox={"mode": "off"})  # Then each worktree has its own `setup`.
    project.start(task("a"))
    worktree = project.signalled("in").strip()

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=worktree) as stranger:
        project.signal("go")
        status = project.wait()

    assert f"end {stranger.pid}." in status["requests"][0]["message"]
    assert status["budget"]["launches"] == 0
    project.post("recheck")
    assert project.wait()["state"] == "GOAL_COMPLETE"
