from pathlib import Path

import pytest

from tests.supervisor.effects.test_merge_queue import BRANCH, kept_work
from tests.support.daemon import WORKTREE, eventually, task
from tests.support.repos import write

KEPT = "refs/agentflow/goal"

UNSUBMITTED = (
    f"echo edited > edit; echo added > add; rm delete; {WORKTREE} | signal up; await never"
)


def assert_unsubmitted_work_is_kept(project):
    ref = kept_work(project)["ref"]
    changes = project.repo.git("diff", "--name-status", "main", ref)
    assert changes.split("\n") == ["A\tadd", "D\tdelete", "M\tedit"]


def test_work_that_was_never_submitted_survives_cancel_and_clean(project):
    project.repo.commit({"edit": "", "delete": ""})
    project.start(task("a", UNSUBMITTED, writes=["**"]))
    project.signalled("up")

    project.ctl("cancel")
    project.ctl("clean")

    project.repo.git("gc", "-q", "--prune=now")
    assert_unsubmitted_work_is_kept(project)


def test_a_worktree_whose_work_cannot_be_saved_stays(project):
    project.repo.commit({"edit": "", "delete": ""})
    project.start(task("a", UNSUBMITTED, writes=["**"]))
    worktree = Path(project.signalled("up").strip())
    project.repo.git("update-ref", f"{KEPT}/a", "main")  # In the way of every ref below it.

    assert "not saved yet" in project.ctl("cancel", status=2)
    project.ctl("clean", status=None)

    assert (worktree / "add").read_text() == "added\n"
    [request] = project.status()["requests"]
    assert f"'{KEPT}/a' exists" in request["message"]
    project.repo.git("update-ref", "-d", f"{KEPT}/a")
    project.post("recheck")
    eventually(lambda: project.events("work-kept"))
    assert_unsubmitted_work_is_kept(project)


@pytest.mark.thorough
def test_a_launch_starts_on_its_base_whatever_is_registered_at_its_path(project):
    report = (
        f'echo "$({WORKTREE}) $AGENTFLOW_BASE $(git rev-parse HEAD) $(ls)" | signal b; touch b.txt'
    )
    project.approve(
        task("a", f"{WORKTREE} | signal a; echo a > a.txt"), task("b", report, needs=["a"])
    )
    project.ctl("start", "--once")
    project.wait()
    path = project.signalled("a").strip()
    project.repo.git("worktree", "remove", "--force", "--force", path)
    project.repo.git("worktree", "add", "--lock", "-b", "stale", path, "main")
    write(path, {"leftover": "", "README.md": "Stale"})

    project.ctl("resume")

    assert project.wait()["state"] == "GOAL_COMPLETE"
    base = project.repo.git("rev-parse", f"{BRANCH}^")
    assert project.signalled("b").split() == [path, base, base, "README.md", "a.txt"]
    assert project.staged("README.md") == "A project"
