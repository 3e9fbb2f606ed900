"""Nothing that a worker made is lost between its worktree and its ref."""

import os
from pathlib import Path

import pytest

from agentflowd.core.proof import write_boundary
from agentflowd.workspace import case_renames, ignored
from agentflowd.workspace.pool import Recipe
from agentflowd.workspace.prepared_files import Tracked
from tests.support.repos import Repo, listing, write
from tests.workspace.test_pool import KEPT, PLAIN, changed, installed, prepared, sh

pytestmark = pytest.mark.anyio


async def test_ignored_files_are_work_if_named_and_else_kept_on_top(repo, repository, pool):
    base = repo.commit({".gitignore": "lib/\n*.log\n"})
    tree = await prepared(pool, base)
    write(tree.path, {"lib/named.py": "1", "lib/deep/other.py": "2", "src/x.log": "3", "new": ""})
    sh(tree, "mkfifo lib/pipe; git init -q lib/deep; chmod 0 lib/deep/other.py lib/deep")
    writes = ["lib/named.py", "lib/deep", "src/*.log", "lib/absent", "lib/pipe"]

    saved = await tree.save(KEPT, [base], writes)

    [work] = repo.parents(saved)
    assert set(await changed(repository, base, work)) == {"lib/named.py", "new"}
    assert set(await changed(repository, work, saved)) == {"lib/deep/other.py", "src/x.log"}
    assert repo.parents(work) == [base]
    repo.git("config", "user.name", "Another")  # So that a new commit would differ.
    assert await tree.save(KEPT, [base], writes) == saved == repo.git("rev-parse", KEPT)


async def test_a_named_file_is_never_a_copied_one_or_one_behind_a_link(repo, pool, base, tmp_path):
    write(repo.path, {".env": "secret", "build/key": "secret"})
    write(tmp_path, {"outside/file": "secret"})
    tree = await prepared(pool, base, Recipe(str(repo.path), copy_ignored=[".env", "build"]))
    write(tree.path, {".env": "secret, edited", "x.log": tmp_path / "outside"})

    saved = await tree.save(KEPT, [base], [".env", "build/key", "x.log/file"])

    assert repo.paths(f"{saved}^") == repo.paths(base)
    assert repo.paths(saved) == [*repo.paths(base), "x.log"]


@pytest.mark.parametrize("edited", [True, False])
async def test_a_named_file_of_setups_is_work_once_it_is_changed(repository, pool, base, edited):
    tree = await installed(pool, base)
    write(tree.path, {"build/out": "by the worker"} if edited else {})

    saved = await tree.save(KEPT, [base], ["build/out"])

    assert await changed(repository, base, saved) == ({"build/out": "added"} if edited else {})


async def test_build_output_is_not_kept_and_source_under_the_same_name_is(repo, repository, pool):
    base = repo.commit({".gitignore": "*\n!.gitignore\n", "web/package.json": ""})
    repo.git("add", "-f", "web/package.json")
    base = repo.commit({})
    tree = await prepared(pool, base)
    output = ["build/x.py", "web/dist/x.js", "web/node_modules/x/i.js", "src/x.o", ".coverage"]
    output += ["env/pyvenv.cfg", "env/lib/x.py", "t/CACHEDIR.TAG", "src/__pycache__/b.pyc"]
    output += [f"generated/{number}" for number in range(ignored.MOST_ENTRIES)]
    source = {"src/build/steps.py", "lib/util.py", "bin/run", "dist/expected.js", "notes.md"}
    write(tree.path, dict.fromkeys([*output, *source], "x") | {"bin/app": b"\x7fELF\2", "huge": ""})
    os.truncate(tree.path / "huge", ignored.MOST_BYTES + 1)

    saved = await tree.save(KEPT, [base], ["dist/*.js"])

    assert set(await changed(repository, base, saved)) == source


RESPELLINGS = {
    "file": ("mv a.txt t; mv t A.txt", {"a.txt": "deleted", "A.txt": "added"}),
    "folder": (
        "mv src t; mv t Src; touch Src/c",
        {"src/b.txt": "deleted", "Src/b.txt": "added", "Src/c": "added"},
    ),
    "twin": ("cp a.txt A.TXT", {"A.TXT": "added"}),
    "tracked though ignored": (
        "mv kept.log t; mv t Kept.log",
        {"kept.log": "deleted", "Kept.log": "added"},
    ),
}


@pytest.mark.parametrize("kind", RESPELLINGS)
async def test_a_change_of_case_alone_is_kept_and_checked_out(repo, repository, pool, kind):
    script, expected = RESPELLINGS[kind]
    write(repo.path, {"kept.log": ""})
    repo.git("add", "-f", "kept.log")
    base = repo.commit({})
    repo.git("config", "core.ignorecase", "true")
    tree, other = await prepared(pool, base), await prepared(pool, base)
    if os.path.exists(tree.path / "A.TXT") and kind == "twin":
        pytest.skip("this file system cannot hold both")
    sh(tree, script)
    files = listing(tree.path)

    saved = await tree.save(KEPT, [base])

    assert await changed(repository, base, saved) == expected
    for each in (tree, other):
        await each.checkout(saved, PLAIN)
        assert listing(each.path) == files


async def test_ignore_rules_still_match_in_any_case(repo, pool, base):
    repo.git("config", "core.ignorecase", "true")
    tree = await prepared(pool, base)
    write(tree.path, {"DEBUG.LOG": ""})

    assert repo.paths(await tree.save(KEPT, [base]) + "^") == repo.paths(base)


def test_two_tracked_folders_that_are_one_on_disk_are_no_rename():
    tracked, found = Tracked(["Docs/a", "docs/x/b", "C"]), {"Docs/a", "Docs/x/b", "c"}

    assert case_renames.compare(tracked, found, folds_case=True) == ({"C"}, {"c"})


@pytest.mark.parametrize(
    ("before", "after", "leaving"),
    [
        ({}, {"l": "a.txt", "d/l": "../a.txt", "dot": ".", "loop": "loop", "gone": "no/x"}, []),
        ({}, {"a": "/etc", "b": "..", "d/c": "../../x", "e": "../repo/x"}, ["a", "b", "d/c", "e"]),
        ({}, {"hooks": ".git/hooks"}, ["hooks"]),
        ({"d/up": ".."}, {"d/up": "..", "l": "d/up/.."}, ["l"]),
        ({"deep": "a/b", "l": "deep/../.."}, {"l": "deep/../.."}, ["l"]),
        ({"own": "/opt"}, {"own": "/opt", "l": "own/x"}, ["l"]),
        ({"own": "/opt"}, {"own": "/etc"}, ["own"]),
        ({"own": "/opt"}, {"moved": "/opt"}, []),
    ],
)
def test_which_links_newly_leave_the_repository(before, after, leaving):
    assert list(write_boundary.newly_leaving(before, after)) == leaving


async def test_links_are_read_whatever_their_names_and_targets(repo, repository):
    found = {"a\nb": "one\ntwo", "src/l": "../a.txt"}
    commit = repo.commit({name: Path(target) for name, target in found.items()})

    assert await repository.links(commit) == found


IN_SUBMODULES = {
    "rm lib/lib.c": {"lib/lib.c": "deleted"},
    "rm -r lib/*; echo x > lib/new": {
        "lib/lib.c": "deleted",
        "lib/deep/kept.log": "deleted",
        "lib/new": "added",
    },
    "echo edited > lib/deep/kept.log": {"lib/deep/kept.log": "added"},
    "chmod +x lib/lib.c": {"lib/lib.c": "added"},
    "echo x > unfetched/new": {"unfetched/new": "added"},
    "touch lib/lib.c lib/other.log; rm lib/made.o": None,
    "rm -r lib": None,
}


@pytest.mark.parametrize("script", IN_SUBMODULES)
async def test_what_is_done_inside_a_submodule_is_set_aside(
    repo, repository, pool, tmp_path, script
):
    library = Repo.create(tmp_path / "lib", {"lib.c": "lib\n", "deep/kept.log": ""})
    repo.git("submodule", "add", library.path, "lib")
    (repo.path / "unfetched").mkdir()
    head = library.git("rev-parse", "HEAD")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{head},unfetched")
    base, tree = repo.commit({}), pool.take()
    await tree.checkout(base, PLAIN)
    write(tree.path, {"lib/made.o": ""})
    tree.undo_setup(passed=False)
    sh(tree, script)

    await tree.save(KEPT, [base])

    aside = await repository.resolve(f"{KEPT}.submodules")
    assert (aside and await changed(repository, f"{aside}^", aside)) == IN_SUBMODULES[script]
    repo.git("fsck")


async def test_many_new_files_are_saved_in_one_pack_and_still_converted(repo, repository, pool):
    base = repo.commit({".gitattributes": "*.bat text\n"})
    tree = await prepared(pool, base)
    new = {f"many/{number}": f"file {number}" for number in range(300)}
    write(tree.path, new | {"run.bat": "a\r\n", "link": Path("a.txt"), "empty": ""})

    saved = await tree.save(KEPT, [base])

    assert len(await changed(repository, base, saved)) == 303
    assert (repo.show(saved, "many/7"), repo.show(saved, "run.bat")) == ("file 7", "a")
    assert "in-pack: 300\n" in repo.git("count-objects", "-v")
    repo.git("fsck")
