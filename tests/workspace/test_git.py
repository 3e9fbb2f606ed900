import os
from pathlib import Path

import psutil
import pytest

from agentflowd.core.common import Refusal
from agentflowd.ports import Unavailable
from agentflowd.workspace.git import Repository
from tests.support.daemon import eventually
from tests.support.repos import Repo, write

pytestmark = pytest.mark.anyio

STAGING = "refs/heads/agentflow/x"


async def test_history_is_read_from_objects(repo, repository, base):
    work = repo.commit({"a.txt": None, "src/b.txt": "2\n", "ü n\nw": "new\n"})
    assert await repository.resolve("main") == work
    assert await repository.resolve("--help") is None
    assert await repository.tree(work) == repo.git("rev-parse", "HEAD^{tree}")
    assert await repository.contains(work, base)
    assert not await repository.contains(base, work)
    assert await repository.count(base, work) == 1
    changes = {change.path: change.kind for change in await repository.changes(base, work)}
    assert changes == {"a.txt": "deleted", "src/b.txt": "modified", "ü n\nw": "added"}
    assert await repository.read(work, "ü n\nw") == b"new\n"
    assert await repository.read(work, "a.txt") is None
    assert await repository.read(work, "src") is None
    assert b"-two\n+2\n" in b"".join([chunk async for chunk in repository.diff(base, work)])


async def test_an_unknown_commit_is_an_error_and_never_an_empty_answer(repository, base):
    unknown = "1" * 40
    for ask in (repository.contains, repository.changes, repository.markers, repository.count):
        with pytest.raises(Refusal, match=unknown):
            await ask(base, unknown)
    with pytest.raises(Refusal, match=unknown):
        await repository.combine(base, unknown, "Merge", [base])
    with pytest.raises(Refusal, match="not a tree"):
        await repository.read(unknown, "a.txt")
    with pytest.raises(Refusal, match=unknown):
        await anext(repository.diff(base, unknown))


async def test_move_swaps_only_from_the_expected_commit(repo, repository, base):
    ours, theirs = repo.commit({"c": "1"}, on=base), repo.commit({"c": "2"}, on=base)
    await repository.move(STAGING, base, None)
    await repository.move(STAGING, theirs, base)
    await repository.move(STAGING, theirs, base)
    for stale in (None, base):
        with pytest.raises(Refusal, match="cannot lock ref"):
            await repository.move(STAGING, ours, stale)
    assert repo.git("rev-parse", STAGING) == theirs


async def test_a_stale_ref_lock_is_reported_in_gits_words_and_left(repo, repository, base):
    write(repo.git_dir, {f"{STAGING}.lock": ""})
    with pytest.raises(Refusal, match=r"x\.lock.*File exists"):
        await repository.move(STAGING, base, None)
    assert Path(repo.git_dir, f"{STAGING}.lock").exists()


@pytest.mark.parametrize("where", ["main", "linked", "rebase"])
async def test_a_branch_that_is_checked_out_never_moves(repo, repository, base, tmp_path, where):
    work = repo.commit({"c": "1"}, on=base)
    if where == "linked":
        repo.git("worktree", "add", "-b", "agentflow/x", tmp_path / "linked")
    else:
        repo.git("switch", "-c", "agentflow/x")
    if where == "rebase":
        repo.git("-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD")
    with pytest.raises(Refusal, match="is checked out in"):
        await repository.move(STAGING, work, base)
    with pytest.raises(Refusal, match="is checked out in"):
        await repository.delete_refs(STAGING)
    assert repo.git("rev-parse", STAGING) == base


async def test_a_prefix_names_a_whole_folder_of_refs(repository, base):
    for name in ("x/1", "x/2", "x2/1"):
        await repository.move(f"refs/agentflow/{name}", base, None)
    await repository.delete_refs("refs/agentflow/x")
    assert await repository.refs("refs/agentflow/") == {"refs/agentflow/x2/1": base}


async def test_combine_gives_exactly_the_parents_and_message_asked_for(repo, repository, base):
    tip, work = repo.commit({"c": "c"}, on=base), repo.commit({"d": "d"}, on=base)
    merge = await repository.combine(tip, work, "--amend $(x)\n\n# café", [tip])
    assert merge.conflicts == ()
    assert repo.parents(merge.commit) == [tip]
    assert {"c", "d"} <= set(repo.paths(merge.commit))
    assert repo.git("log", "-1", "--format=%B", merge.commit) == "--amend $(x)\n\n# café\n"


async def test_a_conflict_is_committed_with_markers_and_can_be_undone(repo, repository, base):
    tip = repo.commit({"a.txt": "tip\n"}, on=base)
    work = repo.commit({"a.txt": "work\n", "c": "c", ".gitattributes": "* -diff\n"}, on=base)
    merge = await repository.combine(tip, work, "Merge", [tip, work])
    assert merge.conflicts == ("a.txt",)
    assert await repository.markers(tip, merge.commit) == ["a.txt"]
    settled = await repository.restore(merge.commit, tip, ["a.txt", ".gitattributes"])
    assert [change.path for change in await repository.changes(tip, settled)] == ["c"]
    assert repo.parents(settled) == [tip, work]


async def test_only_added_markers_count(repo, repository):
    marked = "<<<<<<< ours\nx\n=======\ny\n>>>>>>> theirs\n"
    before = repo.commit({"moved": marked + "1", "edited": marked, "mended": marked + "2"})
    after = repo.commit(
        {
            "moved": None,
            "elsewhere": marked + "1",
            "edited": marked + "more\n",
            "mended": "x\n",
            "README.rst": "Heading\n=======\n",
            "half": "y\n>>>>>>> theirs\n",
        }
    )
    assert await repository.markers(before, after) == ["half"]


async def test_revert_takes_out_one_commit_and_keeps_the_later_ones(repo, repository):
    landed = repo.commit({"a.txt": "bad\n", "c": "c"})
    tip = repo.commit({"d": "d"})
    merge = await repository.revert(tip, landed, "Revert")
    assert repo.parents(merge.commit) == [tip]
    assert repo.paths(merge.commit) == [".gitignore", "a.txt", "d", "src/b.txt"]
    assert repo.show(merge.commit, "a.txt") == "one"
    built_on = repo.commit({"a.txt": "worse\n"})
    assert (await repository.revert(built_on, landed, "Revert")).conflicts == ("a.txt",)


async def test_fast_forward_updates_the_checkout_that_has_the_branch(repo, repository, base):
    work = repo.commit({"a.txt": "landed\n"}, on=base)
    write(repo.path, {"notes": "mine"})
    await repository.fast_forward("refs/heads/main", work, base)
    assert (repo.path / "a.txt").read_text() == "landed\n"
    assert repo.git("status", "--porcelain") == "?? notes"


async def test_fast_forward_of_another_branch_leaves_a_dirty_checkout(repo, repository, base):
    work = repo.commit({"a.txt": "landed\n"}, on=base)
    repo.git("switch", "-c", "other")
    write(repo.path, {"a.txt": "mine"})
    await repository.fast_forward("refs/heads/main", work, base)
    assert repo.git("rev-parse", "main") == work
    assert (repo.path / "a.txt").read_text() == "mine"


@pytest.mark.parametrize("mine", ["a.txt", "new", "ignored.log"])
async def test_fast_forward_never_goes_over_uncommitted_work(repo, repository, base, mine):
    theirs = dict.fromkeys(("a.txt", "new", "ignored.log"), "theirs")
    work = repo.commit({".gitignore": ""} | theirs, on=base)
    repo.git("config", "merge.autoStash", "true")
    write(repo.path, {mine: "mine"})
    with pytest.raises(Refusal, match=mine):
        await repository.fast_forward("refs/heads/main", work, base)
    assert (repo.path / mine).read_text() == "mine"
    assert repo.git("rev-parse", "main") == base


async def test_fast_forward_refuses_a_branch_that_went_its_own_way(repo, repository, base):
    work = repo.commit({"c": "c"}, on=base)
    repo.commit({"d": "d"})
    with pytest.raises(Refusal, match="has moved"):
        await repository.fast_forward("refs/heads/main", work, base)


async def test_inherited_git_variables_are_ignored(repo, repository, base, tmp_path, monkeypatch):
    other = Repo.create(tmp_path / "other", {"x": "x"})
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", f"{other.git_dir}/objects")
    monkeypatch.setenv("GIT_COMMON_DIR", other.git_dir)
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Inherited")
    merge = await repository.combine(base, base, "Merge", [base])
    assert repo.git("log", "-1", "--format=%an %ce", merge.commit) == (
        "agentflowd agentflowd@localhost"
    )


async def test_an_identity_set_while_the_daemon_runs_is_used(repo, repository, base, tmp_path):
    await repository.combine(base, base, "Merge", [base])
    write(tmp_path, {".gitconfig": "[user]\nname = Owner\nemail = owner@example.com\n"})
    merge = await repository.combine(base, base, "Merge", [base])
    assert repo.git("log", "-1", "--format=%an %ce", merge.commit) == "Owner owner@example.com"


async def test_git_is_told_to_sync_whatever_the_owner_set(repo, repository):
    repo.git("config", "core.fsync", "none")
    settings = await repository.run("config", "--get-regexp", "^core.fsync")
    assert settings.line.split("\n")[-2:] == [
        "core.fsync objects,pack-metadata,reference",
        "core.fsyncmethod batch",
    ]


async def test_a_full_disk_is_no_refusal(repository):
    if not os.path.exists("/dev/full"):
        pytest.skip("no /dev/full here")
    with pytest.raises(Unavailable, match="No space left"):
        await repository.run("archive", "--output=/dev/full", "HEAD")


async def test_a_command_that_hangs_is_ended_with_its_children(repository, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with pytest.raises(Unavailable, match="no answer"):
        await repository.run("-c", f"alias.hang=!cat '{fifo}'", "hang", timeout=0.5)
    eventually(lambda: not any(str(fifo) in str(p.info) for p in psutil.process_iter(["cmdline"])))


async def test_a_repository_that_was_moved_away_is_named(tmp_path):
    with pytest.raises(Refusal, match=r"gone/\.git is gone"):
        await Repository(f"{tmp_path}/gone/.git").resolve("HEAD")
