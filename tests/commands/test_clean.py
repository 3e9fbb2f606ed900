"""`clean` names what it drops, and leaves nothing of the root in the repository."""

from pathlib import Path

import pytest

from agentflowd.places import root_key
from tests.commands.owner import BRANCH, touch_up, worktree_records
from tests.support.daemon import WORKTREE, task
from tests.support.repos import listing


def reachable(project):
    return set(project.repo.git("rev-list", "--glob=refs/*").split())


def test_each_commit_that_goes_is_named_and_nothing_is_left(project):
    project.repo.commit({"password": "x"})
    project.run(task("a", "test $ATTEMPT = 1 && echo x > stray || rm stray; echo a > a.txt"))
    project.repo.git("reset", "--hard", "HEAD~")
    project.post("land")
    before = reachable(project)

    foretold, said = project.ctl("clean", "--dry-run"), project.ctl("clean")

    gone = before - reachable(project)
    assert len(gone) >= 4 and all(each[:12] in said and each[:12] in foretold for each in gone)
    assert project.repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not worktree_records(project)


def test_a_commit_on_the_staging_branch_that_never_landed_is_asked_about(project):
    project.run(task("a"))
    project.post("land")
    named = f"{touch_up(project, {'mine': 'x'})[:12]} Touch up"

    assert named in project.ctl("clean")
    assert project.repo.show(BRANCH, "mine") == "x"

    assert named in project.ctl("clean", "--yes")


@pytest.mark.parametrize("by_key", [False, True], ids=["now", "as earlier releases had it"])
def test_rescued_work_is_asked_about_and_then_removed(project, by_key):
    project.run(task("a"))
    project.post("land")
    folder = root_key(project.repo.git_dir, "goal") if by_key else "goal"
    ref = f"refs/agentflow/{folder}/uncollected/L9"
    project.repo.git("update-ref", ref, project.repo.commit({"rescued": "x"}, on="main"))
    project.repo.git("update-ref", "refs/agentflow/goal-2/a/L1", "main")

    assert "uncollected/L9" in str(project.post("clean")["kept"])
    project.post("clean", drop=["goal"])

    left = project.repo.git("for-each-ref", "--format=%(refname)", "refs/agentflow")
    assert left == "refs/agentflow/goal-2/a/L1"


def test_a_root_with_a_damaged_journal_leaves_its_refs_but_no_worktree_record(own_project):
    project = own_project
    project.run(task("a"))
    project.daemon.kill()
    [journal] = Path(project.daemon.home).glob("state/roots/*/journal/*.jsonl")
    journal.write_bytes(b"damage\n" + journal.read_bytes())
    project.daemon.start()
    project.repo.git("worktree", "add", "-q", "--detach", project.folder / "mine")

    assert project.post("clean")["retired"] == ["goal"]

    assert [record.name for record in worktree_records(project)] == ["mine"]
    assert project.staged("a.txt") == "a"


def test_clean_takes_a_landed_roots_worktrees_and_refs_out_of_the_repository(project):
    project.run(task("a", f"{WORKTREE} | signal a; mkdir d; touch a.txt; chmod 0 d"))
    project.ctl("land")

    project.ctl("clean")

    assert not Path(project.signalled("a").strip()).exists()
    assert not list(project.daemon.home.glob("state/retired/*/launches"))
    assert project.repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert len(project.repo.git("worktree", "list").split("\n")) == 1
    assert "a.txt" in listing(project.repo.path)
