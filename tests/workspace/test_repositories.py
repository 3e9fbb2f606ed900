"""Each kind of real repository works, or is refused before any work starts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentflowd.core.common import Refusal
from agentflowd.workspace.checkout import inspect, locate
from agentflowd.workspace.git import Repository
from agentflowd.workspace.pool import Pool, Recipe
from tests.support.repos import Repo, listing, write
from tests.support.tools import scratch_tool, system_tool

pytestmark = pytest.mark.anyio

KEPT = "refs/agentflow/x/1"


async def deliver(folder, tmp_path, edits):
    """Takes edits the whole way. Gives the commit, its changes and a check's worktree."""
    checkout = await inspect(str(folder))
    assert checkout.blockers == ()
    repository = Repository(checkout.git_dir)
    pool = Pool(repository, tmp_path / "pool")
    worker, check = pool.take(), pool.take()
    await worker.checkout(checkout.head, Recipe())
    write(worker.path, edits)
    work = await worker.save(KEPT, [checkout.head])
    commit = (await repository.combine(checkout.head, work, "Land", [checkout.head])).commit
    await check.checkout(commit, Recipe())
    assert Repo(check.path).git("--no-optional-locks", "status", "--porcelain") == ""
    await repository.fast_forward(f"refs/heads/{checkout.branch}", commit, checkout.head)
    changes = await repository.changes(checkout.head, commit)
    return commit, [change.path for change in changes], check.path


async def test_a_checkout_is_described_from_any_folder_in_it(repo, base, tmp_path):
    (tmp_path / "link").symlink_to(repo.path / "src")
    found = await inspect(str(tmp_path / "link"))
    assert (found.git_dir, found.top) == (repo.git_dir, str(repo.path))
    assert (found.head, found.branch, found.dirty, found.blockers) == (base, "main", False, ())
    assert await locate(str(tmp_path / "link")) == repo.git_dir
    repo.git("switch", "--detach")
    write(repo.path, {"new": ""})
    found = await inspect(str(repo.path))
    assert (found.branch, found.dirty) == (None, True)


async def test_no_repository_and_no_commit_are_refused(tmp_path):
    for folder in (str(tmp_path), f"{tmp_path}/absent", "\0"):
        assert await locate(folder) is None
        with pytest.raises(Refusal, match="git init"):
            await inspect(folder)
    with pytest.raises(Refusal, match="has no commit"):
        await inspect(str(Repo.create(tmp_path / "empty").path))


async def test_an_old_git_and_a_missing_one_are_named(repo, tmp_path, monkeypatch):
    script = f'[ "$3" = version ] && echo git version 2.34.1 || exec {shutil.which("git")} "$@"'
    write(tmp_path, {"bin/git": f"#!/bin/sh\n{script}\n"})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    blockers = (await inspect(str(repo.path))).blockers
    assert blockers == ("git version 2.34.1 is too old: install git 2.38 or later",)
    (tmp_path / "bin/git").unlink()
    with pytest.raises(Refusal, match="git is not on the daemon's PATH"):
        await inspect(str(repo.path))


async def test_hooks_and_a_missing_identity_are_pointed_out(repo, tripwire):
    write(repo.git_dir, {"hooks/pre-commit": tripwire[0]})
    hooks, identity = (await inspect(str(repo.path))).notes
    assert "pre-commit" in hooks and "identity" in identity


@pytest.mark.parametrize("kind", ["linked", "of-bare", "shallow", "sparse", "partial", "submodule"])
async def test_every_kind_of_clone_gets_a_whole_worktree(repo, tmp_path, kind):
    repo.commit({})
    clone = Repo(tmp_path / "clone")
    url = repo.path.as_uri()
    if kind == "linked":
        repo.git("worktree", "add", "-b", "topic", clone.path)
    elif kind == "of-bare":
        repo.git("clone", "--bare", url, tmp_path / "bare.git")
        Repo(tmp_path / "bare.git").git("worktree", "add", clone.path, "main")
    elif kind == "submodule":
        Repo.create(tmp_path / "outer").git("submodule", "add", url, "inner")
        clone = Repo(tmp_path / "outer/inner")
    else:
        repo.git("config", "uploadpack.allowFilter", "true")
        options = {"shallow": ["--depth=1"], "partial": ["--sparse", "--filter=blob:none"]}
        repo.git("clone", *options.get(kind, ["--sparse"]), url, clone.path)
    commit, changes, check = await deliver(clone.path, tmp_path, {"a.txt": "1", "src/c": "c"})
    assert await locate(str(clone.path)) == clone.git_dir
    assert changes == ["a.txt", "src/c"]
    assert (check / "src/b.txt").exists()
    assert clone.git("rev-parse", "HEAD") == commit
    assert (clone.path / "a.txt").read_text() == "1"
    assert clone.git("status", "--porcelain") == ""


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
async def test_newer_storage_formats_work(tmp_path, option, monkeypatch):
    usage = subprocess.run(["git", "init", "-h"], capture_output=True, text=True).stdout
    if option[2:].partition("=")[0] not in usage:
        monkeypatch.setenv("PATH", str(scratch_tool("recent-git").readlink().parent), prepend=":")
    repo = Repo.create(tmp_path / "repo", {"a": "a"}, option)
    commit, changes, _ = await deliver(repo.path, tmp_path, {"a": None, "b": "b"})
    assert (changes, repo.git("rev-parse", "HEAD")) == (["a", "b"], commit)
    assert listing(repo.path) == ["b"]


async def test_autocrlf_changes_no_line_ending_in_history(repo, tmp_path):
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "core.safecrlf", "true")
    commit, changes, _ = await deliver(repo.path, tmp_path, {"a.txt": "one\r\nmore\r\n"})
    assert changes == ["a.txt"]
    assert repo.show(commit, "a.txt") == "one\nmore"


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8 names")
async def test_a_name_that_is_not_utf8_is_kept_and_shown_escaped(repo, base, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    commit, changes, check = await deliver(repo.path, tmp_path, {name: "x"})
    assert changes == ["caf\\xe9"]
    assert (check / name).read_text() == "x"
    undone = await Repository(repo.git_dir).restore(commit, base, changes)
    assert repo.paths(undone) == repo.paths(base)
    with pytest.raises(Refusal, match="rename the folder"):
        await inspect(str(Repo.create(tmp_path / name, {"a": ""}).path))


async def test_what_lands_is_signed_or_approval_is_refused(repo, tmp_path):
    key, keygen = tmp_path / "key", system_tool("ssh-keygen")
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "user.signingKey", str(key))
    repo.git("config", "commit.gpgSign", "true")
    (blocker,) = (await inspect(str(repo.path))).blockers
    assert "cannot sign" in blocker and str(key) in blocker
    subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", key], check=True)
    write(tmp_path, {"signers": f"* {Path(f'{key}.pub').read_text()}"})
    commit, _, _ = await deliver(repo.path, tmp_path, {"c": "c"})
    repo.git("-c", f"gpg.ssh.allowedSignersFile={tmp_path}/signers", "verify-commit", commit)


async def test_files_that_need_a_filter_block_approval(repo):
    repo.commit({".gitattributes": "a.txt filter=crypt\n"})
    assert (await inspect(str(repo.path))).blockers == ()
    repo.git("config", "filter.crypt.smudge", "decrypt")
    (blocker,) = (await inspect(str(repo.path))).blockers
    assert "a.txt needs the git filter 'crypt'" in blocker


@pytest.fixture
def with_lfs(repo):
    system_tool("git-lfs")
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    repo.commit({"old.bin": "old content"})
    return repo


async def test_lfs_files_are_real_in_worktrees_and_pointers_in_commits(with_lfs, tmp_path):
    repo, repository = with_lfs, Repository(with_lfs.git_dir)
    edits = {"new.bin": "new content", ".lfsconfig": "[lfs]\nfetchexclude = *\n"}
    commit, changes, check = await deliver(repo.path, tmp_path, edits)
    assert changes == [".lfsconfig", "new.bin"]
    assert repo.show(commit, "new.bin").startswith("version https://git-lfs")
    assert (check / "old.bin").read_text() == "old content"
    assert (check / "new.bin").read_text() == (repo.path / "new.bin").read_text() == "new content"
    assert (await repository.measure(commit, ["new.bin"]))[0].size == len("new content")

    repo.git("init", "--bare", tmp_path / "remote.git")
    repo.git("remote", "add", "origin", (tmp_path / "remote.git").as_uri())
    await repository.upload_lfs("origin", commit, timeout=60)
    uploaded = (tmp_path / "remote.git/lfs/objects").glob("*/*/*")
    assert sorted(path.read_text() for path in uploaded) == ["new content", "old content"]


async def test_lfs_also_takes_its_files_from_a_large_save_beside_a_gc(with_lfs, tmp_path):
    head = with_lfs.git("rev-parse", "HEAD")
    tree = Pool(Repository(with_lfs.git_dir), tmp_path / "pool").take()
    await tree.checkout(head, Recipe())
    write(tree.path, {f"{number}.txt": "text" for number in range(100)} | {"new.bin": "content"})
    with_lfs.git("gc", "-q")

    commit = await tree.save(KEPT, [head])

    assert with_lfs.show(commit, "new.bin").startswith("version https://git-lfs")
    await tree.checkout(commit, Recipe())
    assert (tree.path / "new.bin").read_text() == "content"


async def test_lfs_files_that_were_never_downloaded_block_approval(with_lfs, pool, tmp_path):
    head = with_lfs.commit({".lfsconfig": f"[lfs]\nurl = {tmp_path.as_uri()}/elsewhere\n"})
    with_lfs.git("init", "--bare", tmp_path / "elsewhere")
    shutil.move(f"{with_lfs.git_dir}/lfs", tmp_path / "elsewhere/lfs")
    (blocker,) = (await inspect(str(with_lfs.path))).blockers
    assert "has not downloaded old.bin" in blocker
    with pytest.raises(Refusal, match=r"old\.bin"):
        await pool.take().checkout(head, Recipe())


@pytest.fixture
def with_submodules(repo, tmp_path):
    inner = Repo.create(tmp_path / "inner", {"inner.c": "inner"})
    library = Repo.create(tmp_path / "library", {"lib.c": "v1"})
    library.git("submodule", "add", inner.path, "inner")
    library.commit({})
    repo.git("submodule", "add", "--name", "the.library", library.path, "vendor/my lib")
    repo.git("submodule", "update", "--init", "--recursive")
    repo.commit({})
    return repo


async def test_submodules_are_filled_in_and_edits_to_them_are_kept_aside(with_submodules, tmp_path):
    repo = with_submodules
    _, changes, check = await deliver(repo.path, tmp_path, {"c": "", "vendor/my lib/lib.c": "mine"})
    assert changes == ["c"]
    assert (check / "vendor/my lib/lib.c").read_text() == "v1"
    assert (check / "vendor/my lib/inner/inner.c").read_text() == "inner"
    assert repo.paths(f"{KEPT}.submodules") == ["vendor/my lib/lib.c"]
    assert repo.show(f"{KEPT}.submodules", "vendor/my lib/lib.c") == "mine"


async def test_a_reused_worktree_follows_its_submodules(with_submodules, pool):
    repo, tree = with_submodules, pool.take()
    await tree.checkout(repo.git("rev-parse", "HEAD"), Recipe())
    Repo(repo.path / "vendor/my lib").commit({"lib.c": None, "new.c": "v2"})
    bumped = repo.commit({})
    for _ in range(3):
        await tree.checkout(bumped, Recipe())
        assert (tree.path / "vendor/my lib/new.c").read_text() == "v2"
        assert not (tree.path / "vendor/my lib/lib.c").exists()
        write(tree.path, {"vendor/my lib/new.c": "edited"})


async def test_a_submodule_commit_that_is_not_here_blocks_approval(with_submodules):
    with_submodules.git("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/my lib")
    with_submodules.git("commit", "-m", "Bump")
    (blocker,) = (await inspect(str(with_submodules.path))).blockers
    assert "git submodule update" in blocker
