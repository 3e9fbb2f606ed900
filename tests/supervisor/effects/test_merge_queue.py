"""Contested landings, through the real daemon."""

import shutil
from pathlib import Path

from tests.support.daemon import task
from tests.support.repos import write

BRANCH = "agentflow/goal"


def launches(status):
    return {each["id"]: each["launches"] for each in status["tasks"]}


def kept_work(project):
    return project.events("work-kept")[-1]["data"]["work"]


def held_verify(project):
    """Passes on the base at once, and on task a's work when it is told to go."""
    wait = "touch verifying; until test -e go; do sleep .02; done"
    return f"if test -e a.txt; then cd {project.signals}; {wait}; fi"


def commit_on_staging(project, files):
    tip = project.repo.git("rev-parse", BRANCH)
    commit = project.repo.commit(files, on=tip)
    project.repo.git("branch", "-f", BRANCH, commit)
    return commit


def test_a_landing_that_git_refuses_is_one_request_and_costs_no_launch(project):
    write(project.repo.path, {"README.md": "Uncommitted", "a.txt": "Mine"})
    project.start(
        task("a", "signal a; await go-a; echo a > a.txt"),
        task("b", "signal b; await go-b; echo b > b.txt", needs=["a"]),
    )
    lock = Path(project.repo.git_dir, f"refs/heads/{BRANCH}.lock")
    project.signalled("a")
    lock.touch()
    project.signal("go-a")

    status = project.wait()

    [request] = status["requests"]
    assert "goal.lock': File exists" in request["message"]
    assert launches(status) == {"a": 1, "b": 0}
    assert project.repo.show(kept_work(project)["ref"], "a.txt") == "a"

    lock.unlink()
    project.post("recheck")
    project.signalled("b")
    project.repo.git("branch", "-D", BRANCH)
    project.signal("go-b")

    [request] = project.wait()["requests"]
    assert f"{BRANCH} was deleted" in request["message"]
    assert project.repo.show(kept_work(project)["ref"], "b.txt") == "b"

    project.post("recheck")
    status = project.wait()
    assert (status["state"], launches(status)) == ("GOAL_COMPLETE", {"a": 1, "b": 1})
    assert project.staged() == ["README.md", "a.txt", "b.txt"]
    assert project.repo.git("status", "--porcelain") == " M README.md\n?? a.txt"
    assert "uncommitted changes (a.txt)" in project.ctl("land", status=1)
    assert (project.repo.path / "a.txt").read_text() == "Mine"


def test_a_staging_branch_that_the_owner_has_checked_out_waits(project):
    project.start(task("a", "signal up; await go; echo a > a.txt"))
    project.signalled("up")
    project.repo.git("switch", BRANCH)
    project.signal("go")

    [request] = project.wait()["requests"]

    assert "git switch --detach" in request["message"]
    assert project.repo.git("status", "--porcelain") == ""
    project.repo.git("switch", "main")
    project.post("recheck")
    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_a_dependant_waits_for_the_landing_and_starts_from_it(project):
    project.policy(verify=held_verify(project))
    project.start(task("a"), task("b", "cp a.txt b.txt", needs=["a"]))
    project.signalled("verifying")

    assert launches(project.status()) == {"a": 1, "b": 0}
    assert "a.txt" not in project.staged()

    project.signal("go")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert project.staged("b.txt") == "a"


def test_a_crash_just_after_the_branch_moved_lands_the_task_once(own_project, tmp_path):
    project, signals = own_project, own_project.signals
    shim = f"""#!/bin/sh
        {shutil.which("git")} "$@" || exit
        case "$*" in *update-ref*refs/heads/{BRANCH}*)
            if rm {signals}/armed 2>/dev/null; then
                touch {signals}/moved; until test -e {signals}/killed; do sleep .02; done
            fi
        esac"""
    write(tmp_path, {"bin/git": shim})
    (tmp_path / "bin/git").chmod(0o755)
    project.daemon.env["PATH"] = f"{tmp_path}/bin:{project.daemon.env['PATH']}"
    project.start(task("a", "echo x >> $SIGNALS/starts; signal armed; echo a > a.txt"))
    try:
        project.signalled("moved")
        project.daemon.kill()
    finally:
        project.signal("killed")
    landed = project.repo.git("rev-parse", BRANCH)
    assert project.staged("a.txt") == "a"

    project.daemon.start()

    assert project.wait()["state"] == "GOAL_COMPLETE"
    assert [event["data"]["commit"] for event in project.events("task-finished")] == [landed]
    assert project.repo.git("rev-parse", BRANCH) == landed
    assert project.signalled("starts") == "x\n"


def test_a_branch_that_moves_under_a_candidate_loses_no_commit(project):
    project.policy(verify=f"git rev-parse HEAD >> {project.signals}/seen; {held_verify(project)}")
    project.start(task("a"))
    project.signalled("verifying")
    intruder = commit_on_staging(project, {"theirs": ""})
    project.signal("go")

    status = project.wait()

    assert (status["state"], launches(status)) == ("GOAL_COMPLETE", {"a": 1})
    assert project.repo.parents(BRANCH) == [intruder]
    assert project.staged() == ["README.md", "a.txt", "theirs"]
    assert project.repo.git("rev-parse", BRANCH) in project.signalled("seen")


def test_of_two_tasks_that_fail_only_together_one_lands(project):
    project.policy(verify="! { test -e a.txt && test -e b.txt; }")

    status = project.run(
        task("a", "signal a; await b; echo $ATTEMPT > a.txt"),
        task("b", "signal b; await a; echo $ATTEMPT > b.txt"),
    )

    assert status["state"] == "USER_ACTION_REQUIRED"
    assert sorted(project.states().values()) == ["blocked", "done"]
    assert len({"a.txt", "b.txt"} & set(project.staged())) == 1
