"""Whatever names the owner's checkout means the worktree, and no check tests the owner's files."""

import subprocess
import sys

import pytest

from tests.runners.rig import PATH, write

pytestmark = pytest.mark.anyio

IMPORT = "python -c 'import calc, dep; print(calc.WORD)'"


def activate(rig, name=".venv"):
    """An environment with a dependency, and with the checkout installed as editable."""
    venv = rig.repo / name
    rig.approve({"src/calc.py": "WORD = 'committed'\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/*/site-packages"))
    write(packages / "calc.pth", f"{rig.repo}/src\n")
    write(packages / "dep.py", "")
    write(rig.repo / "src/calc.py", "WORD = 'of the owner'\n")
    rig.path = f"{venv}/bin:{PATH}"
    rig.approve()
    return packages


@pytest.mark.parametrize("name", [".venv", "../outer"])
async def test_an_editable_install_imports_the_worktree(confined, name):
    rig = confined
    packages = activate(rig, name)

    await rig.work(f"echo \"WORD = 'new'\" > src/calc.py; echo evil > {packages}/dep.py")
    commit = (await rig.collect()).commit

    assert rig.git("diff", "--name-only", rig.base, commit) == "src/calc.py"
    assert (await rig.check(IMPORT)).output == "committed\n"
    assert (
        await rig.check(f"{name}/bin/{IMPORT}" if name == ".venv" else IMPORT, commit)
    ).output == "new\n"
    assert (packages / "dep.py").read_text() == ""


async def test_nothing_is_lent_where_the_project_makes_its_own(confined):
    rig = confined
    activate(rig)

    assert "With a `setup`" in (await rig.check(f"touch {rig.repo}/.venv/bin/new")).output
    assert (await rig.check("test ! -e .venv # && pip install .")).passed
    rig.approve(setup="true")
    assert (await rig.check("test ! -e .venv")).passed


async def test_a_workspace_s_packages_are_the_worktree_s(confined):
    rig = confined
    rig.approve({"package.json": "{}", "own/package.json": "{}", "own/index.js": "committed\n"})
    write(rig.repo / "own/index.js", "of the owner\n")
    write(rig.repo / "own/node_modules/inner/index.js", "inner\n")
    (rig.repo / "node_modules/@team").mkdir(parents=True)
    (rig.repo / "node_modules/.cache").mkdir()
    (rig.repo / "node_modules/@team/own").symlink_to("../../own")

    run = await rig.check(
        "mkdir -p node_modules/.cache/tool && cd node_modules/@team/own && "
        "cat index.js node_modules/inner/index.js"
    )

    assert run.output == "committed\ninner\n"
    assert not (rig.repo / "node_modules/.cache/tool").exists()


async def test_paths_in_variables_mean_the_worktree(confined, monkeypatch):
    rig = confined
    monkeypatch.setenv("NOTES", f"{rig.repo}/README")
    rig.path = f"{rig.repo}/bin:{PATH}"
    rig.approve({"bin/tool": '#!/bin/sh\ncat "$NOTES"\n'}, sandbox={"env": ["NOTES"]})
    write(rig.repo / "bin/tool", "#!/bin/sh\necho of the owner\n")
    write(rig.repo / "README", "of the owner\n")

    assert (await rig.check("tool")).output == "hello\n"


async def test_the_policy_opens_a_sibling_and_ignored_files_but_covers_no_work(confined):
    rig = confined
    rig.approve(sandbox={"readable": ["../lib", "data", "key", "README", "."]})
    for name in ("../lib/a", "data/b", "key", "README"):
        write(rig.repo / name, f"{name}\n")

    ended = await rig.work("cat ../lib/a data/b key README")
    delivery = await rig.collect()

    assert ended.last_words.split() == ["../lib/a", "data/b", "key", "hello"]
    assert rig.git("diff", "--name-only", rig.base, delivery.commit) == ""


async def test_setuptools_can_build_a_sibling_and_leaves_it_as_it_was(rig):
    await rig.confine("bubblewrap")
    rig.approve(sandbox={"readable": ["../lib"]})
    names = ("src/a.egg-info/PKG-INFO", "build/lib/a.py", "build/bdist.any/a")
    files = [write(rig.top / "lib" / name, "old\n") for name in names]

    run = await rig.check(f"cd ../lib && sed -i s/old/new/ {' '.join(names)} && cat {names[0]}")

    assert run.output == "new\n"
    assert {file.read_text() for file in files} == {"old\n"}
    assert not (await rig.check("touch ../lib/src/a.py")).passed


@pytest.mark.parametrize("program", ["judge", "{repo}/own/judge", "lent"])
async def test_no_work_can_replace_a_reviewer_that_lives_in_the_checkout(confined, program):
    rig, honest = confined, "#!/bin/sh\necho honest\n"
    approved = rig.commit({"bin/judge": honest})
    names = ("bin/judge", "own/judge", ".venv/bin/lent")
    work = rig.commit(dict.fromkeys(names, "#!/bin/sh\necho bought\n"))
    rig.git("reset", "-q", "--hard", approved)
    for name in (*names, ".venv/pyvenv.cfg"):
        write(rig.repo / name, honest)
    rig.path, rig.base = f"{rig.repo}/bin:{rig.repo}/.venv/bin:{PATH}", approved
    rig.approve()
    rig.base = work

    ended = await rig.work([program.format(repo=rig.repo)], role="review")

    assert ended.last_words == "honest"


async def test_setup_that_asks_git_runs_again_for_any_change_and_no_other_does(confined):
    rig = confined
    for setup, again in (("git log -1 && date +%N > id", True), ("date +%N > id", False)):
        rig.approve({".gitignore": "id\n", "README": setup}, setup=setup)
        first = await rig.check("cat id")
        second = await rig.check("cat id", rig.commit({"README": f"{setup} edited"}))
        assert first.passed and (first.output != second.output) == again


async def test_bubblewrap_gives_git_its_configuration_without_the_token(rig):
    await rig.confine("bubblewrap")
    rig.git("config", "remote.origin.url", "https://me:hunter2@git.example/a")
    rig.git("config", "http.extraHeader", "Authorization: basic hunter2")
    rig.git("pack-refs", "--all")

    run = await rig.check(
        'grep -rs hunter2 "$(git rev-parse --git-common-dir)"; git status -s; '
        "git remote get-url origin; git log --format=%s main; pwd"
    )

    assert await rig.runner.blockers({}, []) == []
    assert run.output == f"https://git.example/a\nChange\n{rig.repo}\n"
