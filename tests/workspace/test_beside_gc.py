"""The owner runs `git gc --prune=now` at any moment."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from agentflowd.ports import Pruned
from agentflowd.workspace import beside_gc, objects
from tests.support.daemon import task
from tests.support.repos import write
from tests.workspace.test_pool import KEPT, prepared

GC = ("gc", "-q", "--prune=now")


def loose_commit(repository, base):
    """It has no ref. Gives its one new file too."""
    blob = repository.git("hash-object", "-w", "--stdin", stdin=b"new").line
    tree = objects.tree_with(repository.git, base, [objects.TreeEntry("100644", blob, b"new")])
    commit = objects.Commit(tree, [base], "New")
    return objects.write_commit(repository.git, commit, may_land=False), blob


def test_a_commit_outlives_a_gc_that_runs_just_before_it_gets_its_ref(repo, repository, base):
    repo.git(*GC)
    commit, _ = loose_commit(repository, base)

    with beside_gc.sheltered(repository.git, commit):
        repo.git(*GC)
        repo.git("update-ref", "refs/kept", commit)

    assert not list(Path(repo.git_dir).glob("objects/pack/*.keep"))
    repo.git(*GC)
    assert repo.show(commit, "new") == "new"
    repo.git("fsck")


def test_a_commit_is_sheltered_in_no_pack_that_a_gc_may_have_listed(repo, repository, base):
    repo.git(*GC)
    commit, _ = loose_commit(repository, base)
    with beside_gc.sheltered(repository.git, commit):
        pass
    listed = list(Path(repo.git_dir).glob("objects/pack/*"))

    objects.write_ref(repository.git, "refs/kept", commit)

    assert len(list(Path(repo.git_dir).glob("objects/pack/*"))) == len(listed) + 2
    repo.git("fsck")


@pytest.mark.parametrize("part", [0, 1])
def test_no_ref_is_put_on_a_commit_that_is_not_whole(repo, repository, base, part):
    repo.git(*GC)
    made = loose_commit(repository, base)
    Path(repo.git_dir, "objects", made[part][:2], made[part][2:]).unlink()

    with pytest.raises(Pruned):
        objects.write_ref(repository.git, "refs/kept", made[0])

    assert repo.git("for-each-ref", "refs/kept") == ""


def test_without_a_gc_no_pack_is_made_whatever_an_old_one_left(repo, repository, base):
    ended = subprocess.Popen(["true"])
    ended.wait()
    write(repo.git_dir, {"gc.pid": f"{ended.pid} {os.uname().nodename}"})

    objects.write_ref(repository.git, "refs/kept", loose_commit(repository, base)[0])

    assert "packs: 0" in repo.git("count-objects", "-v")


@pytest.mark.anyio
async def test_a_save_beside_a_gc_needs_nothing_that_the_gc_can_reach(
    repo, pool, base, monkeypatch
):
    tree = await prepared(pool, base)
    write(tree.path, {f"new/{number}": str(number) for number in range(200)} | {"x.log": "aside"})
    repo.git(*GC)
    write_commit = objects.write_commit

    def after_a_gc(*arguments, **options):
        repo.git(*GC)
        return write_commit(*arguments, **options)

    monkeypatch.setattr(objects, "write_commit", after_a_gc)

    await tree.save(KEPT, [base])

    assert (repo.show(f"{KEPT}^", "new/7"), repo.show(KEPT, "x.log")) == ("7", "aside")
    assert not list(Path(repo.git_dir).glob("agentflow-*"))
    repo.git("fsck")


def plan():
    """With a retry, a test to try without the work, and merges."""
    late = "[ $ATTEMPT = 1 ] && echo no > b.txt || echo b > b.txt; echo : > test_b.sh"
    return (
        task("a"),
        task("b", late, check="grep -x b b.txt && sh test_b.sh", writes=["b.txt", "test_b.sh"]),
        task("c", needs=["a"]),
    )


def assert_unharmed(project, status):
    names = [each["id"] for each in status["tasks"]]
    assert (status["state"], status["requests"]) == ("GOAL_COMPLETE", [])
    assert [each["launches"] for each in status["tasks"]] == [1 + (n == "b") for n in names]
    assert project.staged() == ["README.md", *(f"{name}.txt" for name in names), "test_b.sh"]
    project.repo.git("fsck", "--no-dangling")
    project.repo.git(*GC)


STEPS = ("write-tree", "commit-tree", "merge-tree", "checkout", "update-ref", "update-index")


@pytest.mark.parametrize(
    "turn", [0, *(pytest.param(turn, marks=pytest.mark.thorough) for turn in range(1, 5))]
)
def test_a_gc_before_the_daemons_own_steps_costs_the_root_nothing(own_project, tmp_path, turn):
    """The daemon's git prunes before every fifth of each kind of step, a few times."""
    project, real, tools = own_project, shutil.which("git"), tmp_path / "tools"
    script = f"""#!/bin/sh
case "$3" in {"|".join(STEPS)})
    echo >> "{tools}/$3"; n=$(wc -l < "{tools}/$3")
    [ $((n % 5)) = {turn} ] && [ $n -lt 15 ] &&
        env -i PATH=/usr/bin:/bin "{real}" -C "{project.repo.path}" {" ".join(GC)} </dev/null >&2
esac
exec "{real}" "$@"
"""
    write(tools, {"git": script})
    (tools / "git").chmod(0o755)
    project.approve(*plan())
    project.daemon.env["PATH"] = f"{tools}:{project.daemon.env['PATH']}"
    project.daemon.restart()

    project.post("start")

    assert_unharmed(project, project.wait())
    assert len((tools / "commit-tree").read_text()) > 5


@pytest.mark.thorough
def test_one_gc_after_another_for_the_whole_run(project):
    project.approve(*plan(), *map(task, "defg"))
    over, runs = threading.Event(), []

    def collect_garbage():
        while not over.is_set():
            argv = ["git", "-C", project.repo.path, *GC]
            runs.append(subprocess.run(argv, capture_output=True, text=True))

    owner = threading.Thread(target=collect_garbage)
    owner.start()
    try:
        project.post("start")
        status = project.wait()
    finally:
        over.set()
        owner.join()

    assert_unharmed(project, status)
    assert any(run.returncode == 0 for run in runs)
