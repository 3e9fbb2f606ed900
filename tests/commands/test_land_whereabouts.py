"""A root finishes although its repository or its branch is no longer where it was."""

import shutil

import pytest

from tests.commands.owner import BRANCH, head, subjects, worktree_records
from tests.support.daemon import Project, eventually, task
from tests.support.repos import Repo, write
from tests.support.resolver import resolving

WAITS = task("b", "echo b > b.txt; signal up; await go", needs=["a"])


def move(project):
    project.repo = Repo(project.repo.path.rename(project.folder / "moved"))


def clone_anew(project, *options):
    old = Repo(project.repo.path.rename(project.folder / "old"))
    old.git("clone", "-q", "--no-local", *options, ".", project.repo.path)
    shutil.rmtree(old.path)
    write(project.repo.path, {".git/info/exclude": ".agentflow/\n"})
    project.policy()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("owner", [move, clone_anew])
@pytest.mark.sample("move-True", "clone_anew-False")
def test_a_finished_root_lands_in_the_repository_as_it_is_now(own_project, owner, restarts):
    project = own_project
    project.run(task("a"))
    owner(project)
    project.repo.commit({"mine": "x"}, "Mine")
    if restarts:
        project.daemon.restart()

    assert project.status()["state"] == "GOAL_COMPLETE"
    project.post("land")
    project.post("clean")

    assert subjects(project) == ["Mine", "Make a"]
    assert not worktree_records(project) and not project.daemon.roots()


@pytest.mark.parametrize("owner", [move, clone_anew])
@pytest.mark.sample("move")
def test_a_running_root_goes_on_with_its_worker(project, owner):
    project.start(task("a"), WAITS)
    project.signalled("up")

    owner(project)
    project.signal("go")

    status = project.wait()
    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
    project.post("land")
    assert subjects(project) == ["Make a", "Make b"]


def test_the_old_path_is_free_for_another_root_of_that_id(project, tmp_path):
    project.run(task("a"))
    move(project)
    project.status()
    shutil.rmtree(project.signals)
    other = Project(project.daemon, tmp_path)

    other.run(task("b"))

    for each in (project, other):
        each.post("land")
    assert (subjects(project), subjects(other)) == (["Make a"], ["Make b"])


def test_a_root_outlives_the_linked_worktree_of_its_approval(project):
    main, linked = project.repo, project.folder / "linked"
    main.git("worktree", "add", "-q", "-b", "feature", linked)
    project.repo = Repo(linked)
    shutil.copytree(main.path / ".agentflow", linked / ".agentflow")
    policy = linked / ".agentflow/policy.toml"
    policy.write_text(f'copy_ignored = [".env"]\n{policy.read_text()}')
    project.run(task("a"))
    project.repo.commit({"mine": "x"}, "Mine")
    main.git("worktree", "remove", "--force", linked)
    project.repo = main

    project.post("land")

    assert subjects(project, "feature") == ["Mine", "Make a"]


def test_a_resolution_is_still_asked_about_in_a_new_clone(project):
    resolving(project)
    project.run(task("a"))
    project.repo.commit({"a.txt": "mine\n"})
    project.post("sync")
    clone_anew(project)

    assert "This clone lacks" in project.ctl("land", status=2)
    project.ctl("land", "--yes")


def test_a_copy_does_not_take_the_root_away(project):
    project.run(task("a"))
    copy = shutil.copytree(project.repo.path, project.folder / "copy")

    assert project.get("status", repo=str(copy)).json()["roots"] == []
    assert project.status()["state"] == "GOAL_COMPLETE"


@pytest.mark.parametrize("cleans", [False, True])
def test_work_that_is_gone_is_said_to_be_and_frees_the_id(project, cleans):
    project.run(task("a"))
    clone_anew(project, "--single-branch")

    assert "work of goal is gone" in project.post("land", refused="work-gone")["message"]

    assert project.reasons() == ["work-gone"]
    if cleans:
        assert project.post("clean")["retired"] == ["goal"]
    assert project.run(task("a"))["budget"]["launches"] == 1
    project.post("land")
    assert subjects(project) == ["Make a"]


def test_a_worker_of_a_root_that_is_gone_is_ended_and_the_plan_runs_afresh(own_project):
    project = own_project
    project.start(task("a"), WAITS)
    project.signalled("up")
    clone_anew(project, "--single-branch")
    assert project.reasons() == ["work-gone"]

    status = project.run(task("a"), task("b"))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 2)
    eventually(lambda: not project.daemon.workers())
    project.post("land")
    assert project.post("clean")["retired"] == ["goal"] and not worktree_records(project)


def test_a_task_whose_kept_work_is_gone_starts_over(project):
    asks = """answer '{"outcome": "blocked", "question": "?"}'"""
    project.run(task("a", f"echo a > a.txt; test $ATTEMPT = 2 || {asks}"))
    clone_anew(project)

    project.post("answer", id="R1", text="Go on")

    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_a_deleted_staging_branch_still_lands(project):
    project.run(task("a"))
    project.repo.git("branch", "-D", BRANCH)
    project.repo.commit({"mine": "x"}, "Mine")

    assert project.post("land")["state"] == "LANDED"

    assert subjects(project) == ["Mine", "Make a"] and not project.reasons()


def test_a_renamed_branch_is_followed(project):
    project.run(task("a"))
    project.repo.git("branch", "-m", "main", "trunk")
    project.repo.git("branch", "-m", "trunk", "release/1")
    project.repo.git("switch", "-c", "elsewhere")

    assert "release/1 now has" in project.post("land")["message"]

    assert (subjects(project, "release/1"), subjects(project, "HEAD")) == (["Make a"], [])
    assert project.post("clean")["retired"] == ["goal"]


def test_another_branch_gets_only_the_roots_commits(project):
    project.repo.git("branch", "release")
    project.repo.commit({"unreleased": "x"})
    project.run(task("a"))
    assert "--onto" in project.post("land", onto="none~1", refused="no-target")["message"]
    project.post("land", onto=BRANCH, refused="no-target")

    project.ctl("land", "--onto", "release")

    assert subjects(project, "release") == ["Make a"] and subjects(project) == ["Change"]
    assert project.post("clean")["retired"] == ["goal"]


@pytest.mark.parametrize("switches", [False, True])
def test_a_root_approved_on_a_detached_head_lands_on_what_is_checked_out(project, switches):
    project.repo.git("switch", "--detach")
    project.run(task("a"))
    if switches:
        project.repo.git("switch", "main")

    project.post("land")

    assert subjects(project, "HEAD") == ["Make a"] and (project.repo.path / "a.txt").exists()
    assert (head(project) == head(project, "HEAD")) == switches
    assert project.post("clean")["retired"] == ["goal"]
