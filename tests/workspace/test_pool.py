import os
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from agentflowd.core.common import Refusal
from agentflowd.workspace.git import Repository
from agentflowd.workspace.pool import Pool, Recipe, export
from tests.support.repos import Repo, listing, write

pytestmark = pytest.mark.anyio

KEPT = "refs/agentflow/x/1"
BASE_FILES = [".gitignore", "a.txt", "src", "src/b.txt"]
PLAIN = Recipe()
INSTALLED = {".venv/pyvenv.cfg": "", ".venv/lib/dep.py": "safe", "build/out": "built"}


def sh(tree, script):
    subprocess.run(["sh", "-ec", script], cwd=tree.path, check=True)


async def prepared(pool, commit, recipe=PLAIN):
    tree = pool.take()
    await tree.checkout(commit, recipe)
    return tree


async def installed(pool, commit):
    tree = await prepared(pool, commit)
    write(tree.path, INSTALLED)
    tree.undo_setup(passed=False)
    return tree


async def changed(repository, base, commit):
    return {change.path: change.kind for change in await repository.changes(base, commit)}


async def test_git_works_inside_and_the_owners_checkout_is_untouched(repo, pool, base):
    write(repo.path, {"a.txt": "mine"})
    index = Path(repo.git_dir, "index").read_bytes()
    tree = await prepared(pool, base)
    write(tree.path, {"a.txt": "worker\n"})
    await tree.save(KEPT, [base])
    inside = Repo(tree.path)
    assert inside.git("status", "--porcelain") == " M a.txt"
    assert "+worker" in inside.git("diff")
    assert inside.git("log", "--format=%H") == base
    assert (repo.path / "a.txt").read_text() == "mine"
    assert Path(repo.git_dir, "index").read_bytes() == index
    repo.git("gc", "-q")
    repo.git("fsck")


async def test_save_keeps_edits_additions_and_deletions_once(repo, repository, pool, base):
    tip = repo.commit({"c": "c"}, on=base)
    tree = await prepared(pool, base)
    sh(tree, "echo 1 > a.txt; rm src/b.txt; touch ./-n; mkdir __pycache__")
    write(tree.path, {"__pycache__/a.pyc": ""})
    work = await tree.save(KEPT, [base, tip])
    expected = {"a.txt": "modified", "src/b.txt": "deleted", "-n": "added"}
    assert await changed(repository, base, work) == expected
    assert repo.parents(work) == [base, tip]
    assert await tree.save(KEPT, [base, tip]) == work
    assert repo.git("rev-parse", KEPT) == work


MESSES = {
    "nested repository": ("git init -q sub; echo x > sub/f", {"sub/f": "added"}),
    "file become repository": (
        "rm a.txt; git init -q a.txt; cd a.txt; echo x > f; git add f;"
        "git -c user.name=n -c user.email=e commit -qm m",
        {"a.txt": "deleted", "a.txt/f": "added"},
    ),
    "repository in a tracked folder": ("git init -q src; echo x > src/f", {"src/f": "added"}),
    "folder become link": (
        "mv src lib; ln -s lib src",
        {"lib/b.txt": "added", "src": "added", "src/b.txt": "deleted"},
    ),
    "folder become file": ("rm -r src; touch src", {"src": "added", "src/b.txt": "deleted"}),
    "fifos": ("rm a.txt; mkfifo a.txt src/pipe", {"a.txt": "deleted"}),
    "odd modes": (
        "mkdir d; echo x > d/f; echo 2 > src/b.txt; chmod 0 d/f d src/b.txt src; chmod 400 a.txt;"
        "chmod 0 .",
        {"d/f": "added", "src/b.txt": "modified"},
    ),
    "edit that keeps size and time": (
        "cp -p a.txt x.log; echo two > a.txt; touch -r x.log a.txt; rm x.log",
        {"a.txt": "modified"},
    ),
    "own .git": ("rm .git; git init -q; echo x > f; git add f", {"f": "added"}),
    "ignored leftovers": ("mkdir -p build/x empty; touch build/x/y", {}),
    "hard link": ("ln a.txt ../link", {}),
}


@pytest.mark.parametrize("mess", MESSES)
async def test_whatever_a_worker_leaves_is_saved_and_then_gone(repository, pool, base, mess):
    script, expected = MESSES[mess]
    tree = await prepared(pool, base)
    sh(tree, script)
    assert await changed(repository, base, await tree.save(KEPT, [base])) == expected
    await tree.checkout(base, PLAIN)
    assert_pristine(tree, base)
    sh(tree, script.replace("ln a", "ln -f a"))
    await tree.checkout(base, PLAIN)
    assert_pristine(tree, base)


def assert_pristine(tree, base):
    assert listing(tree.path) == BASE_FILES
    for name, content in (("a.txt", "one\n"), ("src/b.txt", "two\n")):
        status = (tree.path / name).lstat()
        assert (status.st_mode & 0o777, status.st_nlink) == (0o644, 1)
        assert (tree.path / name).read_text() == content
    assert Repo(tree.path).git("rev-parse", "HEAD") == base
    assert Repo(tree.path).git("status", "--porcelain") == ""


async def test_cleaning_follows_no_link_and_knows_no_depth(pool, base, tmp_path):
    write(tmp_path, {"outside/b.txt": "precious"})
    tree = await prepared(pool, base)
    sh(tree, "rm -r src .git; for name in src .git out; do ln -s ../../outside $name; done")
    deep = "import os\nfor _ in range(1500): os.mkdir('deep'); os.chdir('deep')"
    subprocess.run([sys.executable, "-c", deep], cwd=tree.path, check=True)
    await tree.checkout(base, PLAIN)
    assert_pristine(tree, base)
    assert listing(tmp_path / "outside") == ["b.txt"]
    assert (tmp_path / "outside/b.txt").read_text() == "precious"


@pytest.mark.parametrize("folder_remains", [True, False])
async def test_a_stale_registration_at_the_path_gives_way(repo, pool, tmp_path, folder_remains):
    repo.git("worktree", "add", "--lock", "-b", "stale", tmp_path / "pool/0")
    write(tmp_path / "pool/0", {"left": ""})
    if not folder_remains:
        shutil.rmtree(tmp_path / "pool/0")
    advanced = repo.commit({})
    assert_pristine(await prepared(pool, advanced), advanced)
    assert repo.git("worktree", "list").count("pool/0") == 1


@pytest.mark.parametrize(
    "damage", ["touch index.lock HEAD.lock", "echo torn > index", ": > HEAD", 'rm -r "$PWD"']
)
async def test_work_survives_damage_to_gits_record_of_the_worktree(repository, pool, base, damage):
    tree = await prepared(pool, base)
    write(tree.path, {"a.txt": "work"})
    script = f'cd "$(git rev-parse --git-dir)"; {damage}'
    sh(tree, script)
    assert await changed(repository, base, await tree.save(KEPT, [base])) == {"a.txt": "modified"}
    sh(tree, script)
    await tree.checkout(base, PLAIN)
    assert_pristine(tree, base)


async def test_a_worktree_that_vanished_never_replaces_its_saved_work(repository, pool, base):
    tree = await prepared(pool, base)
    write(tree.path, {"a.txt": "work"})
    work = await tree.save(KEPT, [base])
    shutil.rmtree(tree.path)
    assert await tree.save(KEPT, [base]) == work
    assert await changed(repository, base, await tree.save(f"{KEPT}0", [base])) == {}


async def test_one_commits_attributes_do_not_shape_the_next_ones_files(repo, pool, base):
    tree = await prepared(pool, repo.commit({".gitattributes": "*.txt eol=crlf\n"}, on=base))
    assert (tree.path / "a.txt").read_bytes() == b"one\r\n"
    await tree.checkout(base, PLAIN)
    assert (tree.path / "a.txt").read_bytes() == b"one\n"
    assert_pristine(tree, base)


async def test_a_new_daemon_claims_a_worktree_as_it_was(repository, pool, base, tmp_path):
    first, second = await installed(pool, base), await installed(pool, base)
    write(first.path, {"a.txt": "work"})
    restarted = Pool(repository, tmp_path / "pool")
    claimed, taken = restarted.claim(first.name), restarted.take()
    assert taken.path == second.path
    work = await claimed.save(KEPT, [base])
    assert await changed(repository, base, work) == {"a.txt": "modified"}


async def test_a_late_scrub_leaves_the_next_holders_work(pool, base):
    tree = await prepared(pool, base)
    write(tree.path, {"old": ""})
    pool.release(tree)
    await tree.scrub()
    assert listing(tree.path) == BASE_FILES
    assert await prepared(pool, base) is tree
    write(tree.path, {"new": ""})
    await tree.scrub()
    assert (tree.path / "new").exists()


async def test_many_worktrees_are_made_and_saved_at_once(repo, repository, pool, base):
    async def work(number):
        tree = await prepared(pool, base)
        write(tree.path, {f"file{number}": ""})
        await tree.save(f"refs/agentflow/x/{number}", [base])

    async with anyio.create_task_group() as tasks:
        for number in range(8):
            tasks.start_soon(work, number)
    for number in range(8):
        saved = await changed(repository, base, f"refs/agentflow/x/{number}")
        assert saved == {f"file{number}": "added"}


async def test_copied_files_follow_the_owners_and_are_never_committed(repo, pool, base):
    write(repo.path, {".env": "first", "src/[id]/.env": "nested", "build/k/key": "k", "x.log": ""})
    recipe = Recipe(str(repo.path), copy_ignored=[".env", "src/[id]/.e*", "build", "absent"])
    tree = await prepared(pool, base, recipe)
    assert [path for path in listing(tree.path) if path not in BASE_FILES] == [
        *(".env", "build", "build/k", "build/k/key", "src/[id]", "src/[id]/.env")
    ]
    write(tree.path, {".gitignore": "", ".env": "edited"})
    assert repo.paths(await tree.save(KEPT, [base])) == repo.paths(base)
    await tree.checkout(base, recipe)
    assert (tree.path / ".env").read_text() == "first"
    write(repo.path, {".env": "second"})
    await tree.checkout(base, recipe)
    assert (tree.path / ".env").read_text() == "second"


async def test_a_committed_link_cannot_lead_a_copy_out_of_the_worktree(repo, pool, base, tmp_path):
    (tmp_path / "outside").mkdir()
    linked = repo.commit({"config": tmp_path / "outside"}, on=base)
    write(repo.path, {"config/.env": "secret"})
    await prepared(pool, linked, Recipe(str(repo.path), copy_ignored=["config/.env"]))
    assert listing(tmp_path / "outside") == []


async def test_amend_takes_only_the_named_paths(repo, repository, pool, base):
    commit = repo.commit({"uv.lock": "old", "gone.lock": ""}, "Add a dependency")
    tree = await prepared(pool, commit)
    write(tree.path, {"uv.lock": "new", "gone.lock": None, "a.txt": "stray"})
    again = await tree.amend(commit, ["*.lock"])
    expected = {"uv.lock": "modified", "gone.lock": "deleted"}
    assert await changed(repository, commit, again) == expected
    assert repo.git("log", "-1", "--format=%P %s", again) == f"{base} Add a dependency"


async def test_an_export_is_the_whole_commit_and_read_only(repo, repository, tmp_path):
    commit = repo.commit({".gitattributes": "a.txt export-ignore\n"})
    async with anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(export, repository, commit, tmp_path / "copy")
    assert listing(tmp_path / "copy") == [".gitattributes", *BASE_FILES]
    assert not (tmp_path / "copy/a.txt").stat().st_mode & 0o222


async def test_removal_leaves_nothing_also_after_a_restart(repo, pool, base, tmp_path):
    tree = await installed(pool, base)
    sh(tree, "chmod 0 src .venv/lib")
    pool.release(tree)
    await Pool(Repository(repo.git_dir), tmp_path / "pool").remove()
    await tree.scrub()
    assert listing(tmp_path / "pool") == []
    assert len(repo.git("worktree", "list").split("\n")) == 1


async def test_a_failed_removal_is_reported_and_can_be_repeated(pool, base, monkeypatch):
    tree = await prepared(pool, base)

    def busy(path):
        raise OSError(16, "Device or resource busy", str(path))

    with monkeypatch.context() as patch, pytest.raises(Refusal, match=r"Could not remove.*busy"):
        patch.setattr(os, "rmdir", busy)
        await pool.remove()
    await pool.remove()
    assert not tree.path.exists()
