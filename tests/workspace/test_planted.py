"""Nothing that a worker writes makes the daemon's git run a command."""

import os
from pathlib import Path

import pytest

from agentflowd.workspace.checkout import inspect
from agentflowd.workspace.pool import Recipe, export
from tests.support.repos import Repo, write
from tests.workspace.traps import arm

pytestmark = pytest.mark.anyio


async def test_commands_that_the_owner_defined_are_not_run_on_a_workers_say(
    repo, repository, pool, base, tripwire, tmp_path
):
    script, mark = tripwire
    lines = "1\n2\n3\n4\n5\n"
    base = repo.commit({"a.txt": lines})
    tip = repo.commit({"a.txt": lines.replace("1", "tip")})
    tree = pool.take()
    await tree.checkout(base, Recipe())
    arm(repo, script)
    attributes = "* filter=Trap merge=trap diff=trap\nsrc/* filter=long\n"
    write(tree.path, {".gitattributes": attributes, "a.txt": lines.replace("5", "work")})
    write(tree.path, {"src/b.txt": "edited"})

    work = await tree.save("refs/agentflow/x/1", [base])
    merge = await repository.combine(tip, work, "Merge", [tip])
    await tree.checkout(merge.commit, Recipe())
    await repository.markers(tip, merge.commit)
    await repository.move("refs/heads/agentflow/x", merge.commit, None)
    await export(repository, merge.commit, tmp_path / "copy")
    await repository.fast_forward("refs/heads/main", merge.commit, repo.git("rev-parse", "main"))
    await inspect(str(repo.path))
    diff = b"".join([chunk async for chunk in repository.diff(tip, merge.commit)])

    assert not mark.exists()
    assert b"+work" in diff
    assert (repo.path / "a.txt").read_text() == "tip\n2\n3\n4\nwork\n"
    repo.git("update-ref", "refs/heads/proof", base)
    assert mark.exists(), "the traps were never armed"


@pytest.mark.parametrize("where", [".", "nested", "module"])
async def test_a_repository_that_a_worker_made_is_never_entered(repo, pool, base, tripwire, where):
    script, mark = tripwire
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{base},module")
    (repo.path / "module").mkdir()
    base = repo.commit({})
    tree = pool.take()
    await tree.checkout(base, Recipe())
    (tree.path / ".git").unlink()
    planted = Repo(tree.path / where)
    write(planted.path, {".gitattributes": "* filter=Trap\n", "f": "1"})
    planted.git("init", "-q")
    planted.commit({})
    arm(planted, script)
    write(planted.path, {"f": "2"})

    work = await tree.save("refs/agentflow/x/1", [base])
    await tree.checkout(base, Recipe())

    assert not mark.exists()
    assert repo.git("rev-parse", f"{work}:module") == repo.git("rev-parse", f"{base}:module")


async def test_a_relative_path_entry_finds_no_git_in_the_worktree(
    pool, base, tripwire, monkeypatch
):
    script, mark = tripwire
    tree = pool.take()
    await tree.checkout(base, Recipe())
    write(tree.path, {"git": Path(script)})
    monkeypatch.setenv("PATH", f".::{os.environ['PATH']}")
    await tree.save("refs/agentflow/x/1", [base])
    assert not mark.exists()
