"""`setup` runs once, caches stay warm, and nothing reaches a run that should not."""

import errno
import json
import os
import shutil
import sys
import time

import anyio
import pytest

from agentflowd.runners import layer_store
from agentflowd.runners.local import LocalRunner
from agentflowd.runners.machine import Machine
from tests.runners.rig import until
from tests.runners.users import start_as_ordinary_user
from tests.support.daemon import Project, task
from tests.support.tools import system_tool

pytestmark = pytest.mark.anyio

RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
PYTHON = os.path.realpath(sys.executable)
INSTALL = (
    "cat deps > /dev/null; mkdir -p .venv/lib build src/gen; : > .venv/pyvenv.cfg; "
    "echo safe > .venv/lib/dep.py; echo built > build/out; : > src/gen/made; date +%N > .venv/id"
)
FILES = {"deps": "one\n", "src/a.txt": "one\n", ".gitignore": "build/\n"}
LOOK = "cat .venv/id .venv/lib/dep.py build/out; find .venv build src | sort"
CACHED = 'cat "$GOCACHE/entry" .mypy_cache/entry 2>/dev/null; :'


def caching(word):
    return (
        f'mkdir -p "$GOCACHE" .mypy_cache; echo "*" > .mypy_cache/.gitignore; '
        f'yes {word} | head -1 | tee "$GOCACHE/entry" > .mypy_cache/entry; '
        'head -c 50000 /dev/zero > "$GOCACHE/$$-$(date +%N)"'
    )


async def cached(rig, commit=None, base=None):
    return set((await rig.check(CACHED, commit, base)).output.split())


def layers(rig):
    return list(rig.home.work.glob("layers/*/*"))


def next_root(rig, machine=None, **fields):
    site = rig.site("next").model_copy(update=fields)
    rig.runner = LocalRunner(rig.home, site, machine or rig.machine)


@pytest.mark.parametrize(
    "damage",
    [
        "cd .venv/lib; cp -p dep.py was; printf evil > dep.py; touch -r was dep.py",
        "rm .venv/lib/dep.py; touch .venv/lib/x.pth build/o",
        "mv .venv/lib elsewhere; ln -s ../elsewhere .venv/lib",
        "rm -r build src; mkdir src build; chmod 0 .venv",
    ],
)
async def test_what_a_run_does_to_setups_files_is_undone_without_another_setup(lending, damage):
    lending.approve(FILES, setup=INSTALL)
    first = await lending.check(LOOK)

    assert (await lending.check(damage)).passed

    assert (await lending.check(LOOK)).output == first.output
    assert "safe\nbuilt" in first.output


@pytest.mark.parametrize("lending", ["overlays", "copies"], indirect=True)
async def test_one_setup_serves_workers_checks_later_roots_and_later_daemons(lending):
    rig, seen = lending, set()
    rig.approve(FILES, setup=INSTALL)

    async def look():
        seen.add((await rig.check("cat .venv/id")).output.strip())

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(look)
    seen.add((await rig.work("cat .venv/id")).last_words)
    seen.add((await rig.work("cat .venv/id; touch x 2>/dev/null", role="review")).last_words)
    await rig.runner.clean()
    rig.approve({"src/a.txt": "edited\n"})
    async with Machine(rig.home) as machine:
        next_root(rig, machine)
        await look()
        await rig.runner.clean()

    assert len(seen) == 1 and seen.pop().isdigit()


@pytest.mark.parametrize("cause", ["command", "variable", "copied", "opening"])
async def test_setup_runs_anew_when_something_outside_the_commit_may_differ(
    rig, monkeypatch, tmp_path, cause
):
    (rig.repo / "build").mkdir()
    (rig.repo / "build/key").write_text("one")
    opened = {"readable": [str(tmp_path / "owner")]} if cause == "opening" else {}
    rig.approve(FILES, {"env": ["FLAVOUR"], **opened}, setup=INSTALL, copy_ignored=["build/key"])
    first = await rig.check("cat .venv/id")

    if cause == "command":
        rig.approve(setup=f"{INSTALL}; :")
    elif cause == "variable":
        monkeypatch.setenv("FLAVOUR", "other")
    elif cause == "copied":
        (rig.repo / "build/key").write_text("two")
    else:
        await rig.runner.clean()
        next_root(rig)

    assert (await rig.check("cat .venv/id")).output != first.output


async def test_another_setup_starts_from_the_downloads_and_from_nothing_else(lending):
    fetch = (
        'mkdir -p "$UV_CACHE_DIR"; for in in "$UV_CACHE_DIR" "$HOME" .; do touch $in/$(cat deps).x'
    )
    lending.approve(FILES, setup=f"{fetch}; done")
    await lending.check(":")

    run = await lending.check('ls "$UV_CACHE_DIR" "$HOME" .', lending.commit({"deps": "two\n"}))

    assert [name for name in run.output.split() if name.endswith(".x")].count("one.x") == 1
    assert run.output.count("two.x") == 3


async def test_two_setups_share_the_packages_that_are_alike_with_their_bytecode(rig):
    packages = "env/site-packages"
    install = (
        f"cat deps; mkdir -p {packages}; echo 'x = 1' > {packages}/same.py; cp deps {packages}"
    )
    rig.approve(FILES, setup=install)
    load = f"cd {packages}; cat deps; {PYTHON} -S -v -c 'import same' 2>&1 | grep same"
    assert "created" in (await rig.check(load, seals=True)).output

    run = await rig.check(load, rig.commit({"deps": "two\n"}))

    assert run.output.startswith("two") and "matches" in run.output and "created" not in run.output
    assert (
        len(
            {
                path.stat().st_ino
                for path in rig.home.work.glob(f"layers/*/*/tree/{packages}/same.py")
            }
        )
        == 1
    )


async def test_a_large_program_is_stored_once_and_a_run_changes_only_its_own_copy(lending):
    download, program = '"$UV_CACHE_DIR/tool"', ".venv/bin/tool"
    fetch = f'mkdir -p "$UV_CACHE_DIR" .venv/bin; [ -e {download} ] || seq 99999 > {download}'
    lending.approve(FILES, setup=f"cat deps; {fetch}; cp {download} {program}")
    await lending.check(f"echo spoilt > {download}")

    run = await lending.check(f"seq 99999 | cmp - {program}", lending.commit({"deps": "two\n"}))

    stored = list(lending.home.work.glob("layers/*/*/[tc]*/**/tool"))
    assert run.passed and len(stored) == 4
    assert len({path.stat().st_ino for path in stored}) == 1


async def test_a_setup_that_a_worker_changed_seeds_no_other(lending):
    lending.approve({"s": 'mkdir -p "$UV_CACHE_DIR"\n'}, setup=". ./s")
    await lending.check(":")
    await lending.check(":", lending.commit({"s": 'touch "$UV_CACHE_DIR/poison"\n'}))

    run = await lending.check('ls "$UV_CACHE_DIR"', lending.commit({"s": ": other\n"}))

    assert (run.passed, run.output) == (True, "")


@pytest.mark.parametrize("passed", [True, False])
async def test_what_setup_did_is_never_a_workers_work(lending, passed):
    rig = lending
    rig.approve(FILES, setup=f"{INSTALL}; echo by setup > src/a.txt; {str(passed).lower()}")
    edits = "echo edited > .venv/lib/dep.py; touch .venv/lib/more.py src/gen/mine; rm -r build"

    await rig.work(edits, despite_setup=True)

    commit = (await rig.collect()).commit
    assert rig.git("diff", "--name-only", rig.base, commit) == "src/gen/mine"


async def test_a_worker_can_remove_and_replace_folders_that_have_lent_files(lending):
    rig = lending
    rig.approve(FILES | {"old/b.txt": "b"}, setup=f"{INSTALL}; touch old/made")

    await rig.work("mv old new && rm -r src && mkdir src && echo two > src/a.txt")

    changes = rig.git(
        "diff", "--name-status", "--no-renames", rig.base, (await rig.collect()).commit
    )
    assert {"D\told/b.txt", "A\tnew/b.txt", "M\tsrc/a.txt"} <= set(changes.splitlines())
    rig.runner.retain([])
    assert (await rig.work("ls old/made src/gen/made")).status == 0


async def test_what_setup_changed_of_a_copied_file_reaches_the_run(lending):
    lending.approve({".gitignore": ".env\n"}, setup="echo more >> .env", copy_ignored=[".env"])
    (lending.repo / ".env").write_text("mine\n")

    for _ in range(2):
        assert (await lending.check("cat .env")).output == "mine\nmore\n"


@pytest.mark.parametrize("setup", [INSTALL, None])
async def test_caches_serve_their_own_tree_at_once_and_others_once_it_has_landed(lending, setup):
    rig = lending
    rig.approve(FILES, setup=setup)
    await rig.check(caching("base"), seals=True)
    work, later = rig.commit({"src/a.txt": "two\n"}), rig.commit({"src/a.txt": "three\n"})

    await rig.check(caching("work"), work, seals=True)

    assert await cached(rig, work) == {"work"}
    assert await cached(rig, later) == {"base"}
    assert await cached(rig, later, base=work) == {"work"}


async def test_a_poisoned_cache_reaches_no_other_run(lending):
    rig = lending
    rig.approve(FILES, setup=INSTALL)
    await rig.check(caching("good"), seals=True)
    work = rig.commit({"src/a.txt": "two\n"})

    assert (await rig.work(caching("evil"))).status == 0
    await rig.collect()
    rig.runner.retain([])
    await rig.check(caching("evil"), work)
    await rig.check(f"{caching('evil')}; false", work, seals=True)

    assert await cached(rig, work, base=work) == {"good"}
    assert "evil" not in (await rig.work(CACHED)).last_words


@pytest.mark.parametrize("end", ["rejected", "abandoned", "landed"])
async def test_staged_works_caches_last_only_as_long_as_that_work(rig, end):
    rig.approve(FILES, setup=INSTALL)
    await rig.check(caching("base"), seals=True)
    work = rig.commit({"src/a.txt": "two\n"})
    await rig.check(caching("work"), work, seals=True)
    later = rig.commit({"src/a.txt": "three\n"})
    assert await cached(rig, later, base=work) == {"work"}

    if end == "rejected":
        rig.runner.site = rig.site().model_copy(update={"withdrawals": 1})
    else:
        await rig.runner.clean()
        rig.base = later if end == "landed" else rig.base
        next_root(rig)

    seen = await cached(rig, later, base=later if end == "rejected" else None)
    assert seen == {"work" if end == "landed" else "base"}


async def test_only_caches_that_their_tools_validate_are_kept(lending):
    lending.approve(FILES)
    others = (
        'mkdir dist; for in in dist "$HOME" "$XDG_CACHE_HOME"; do mkdir -p $in; touch $in/state'
    )
    await lending.check(f"{caching('x')}; {others}; done; touch a.tsbuildinfo", seals=True)

    run = await lending.check('ls dist a.tsbuildinfo "$HOME/state" "$XDG_CACHE_HOME" 2>/dev/null')

    assert run.output == ""
    assert await cached(lending) == {"x"}


async def test_build_caches_carry_over_to_another_setup(lending):
    lending.approve(FILES, setup=INSTALL)
    await lending.check(caching("base"), seals=True)

    run = await lending.check(CACHED, lending.commit({"deps": "two\n"}))

    assert run.output == "base\nbase\n"


async def test_bytecode_is_reused_and_never_stands_in_for_other_source(lending):
    rig, python = lending, PYTHON
    rig.approve({"m.py": "x = 1\n", "old/n.py": ""})
    show = f"{python} -S -v -c 'import m, old.n; print(\"x\", m.x)' 2>&1 | grep -E '^x|/m\\.'"
    assert "created" in (await rig.check(show, seals=True)).output

    assert "created" not in (await rig.check(show)).output
    assert "x 2" in (await rig.check(show, rig.commit({"m.py": "x = 2\n"}))).output
    gone = await rig.check(f"{python} -S -c 'import old'", rig.commit({"old/n.py": None}))
    assert "ModuleNotFoundError" in gone.output


@pytest.mark.sample("overlays")
async def test_cargo_rebuilds_what_differs_in_a_worktree_that_is_older_than_its_cache(
    lending, monkeypatch
):
    rig, cargo = lending, system_tool("cargo")
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    rig.path = f"{os.path.dirname(cargo)}:{rig.path}"
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    main = 'fn main() {{ println!("says {}") }}'.format
    rig.approve(
        {"Cargo.toml": manifest, "src/main.rs": main(1), ".gitignore": "target\nCargo.lock"}
    )
    work = rig.commit({"src/main.rs": main(2)})
    await rig.check(":", work)
    older = await rig.runner._checkers.take()  # So that the build is made in another worktree.
    assert "Compiling" in (await rig.check("cargo run", seals=True)).output
    assert "Compiling" not in (await rig.check("cargo run")).output
    rig.runner._checkers.release(older)

    async def both(command):
        async def one():
            outputs.append((await rig.check(command, work)).output)

        outputs = []
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(one)
            tasks.start_soon(one)
        return outputs

    assert all("says 2" in output for output in await both("cargo run"))
    assert not any("says" in output for output in await both("target/debug/app"))


async def test_layers_that_are_outdated_or_too_many_go_but_never_one_in_use(rig, monkeypatch):
    rig.approve(FILES, setup=INSTALL)
    running = await rig.job(
        "echo ready; until [ -e $AGENTFLOW_INBOX/go ]; do sleep 0.02; done; cat .venv/lib/dep.py"
    )
    await rig.start(running)
    base = rig.base
    for number in range(4):
        tip = rig.commit({"src/a.txt": f"{number}\n"})
        await rig.check(caching(number), tip, base, seals=True)
        await rig.check(":", tip, base := tip)
    await until(lambda: len(layers(rig)) <= 3)

    monkeypatch.setattr(layer_store, "_MOST_IDLE", 0)
    rig.machine.layers.trim([])
    (rig.inbox(running) / "go").touch()

    assert (await rig.runner.run(running)).last_words.endswith("safe")


async def test_a_layer_that_a_power_cut_may_have_torn_is_not_used(rig, monkeypatch):
    rig.approve(FILES, setup=INSTALL)
    first = await rig.check("cat .venv/id")
    await rig.runner.clean()
    monkeypatch.setattr(layer_store.psutil, "boot_time", lambda: 1)

    async with Machine(rig.home) as machine:
        next_root(rig, machine)
        assert (await rig.check("cat .venv/id")).output != first.output
        await rig.runner.clean()


@pytest.mark.parametrize("setup", ["ln src/a.txt linked", "chmod 600 src/a.txt"])
async def test_a_tracked_file_outlasts_a_change_by_setup_that_git_does_not_see(lending, setup):
    lending.approve(FILES, setup=setup)

    worker = await lending.work("cat src/a.txt; echo evil >> src/a.txt")

    assert worker.last_words == "one"
    assert "evil" not in (await lending.check("cat src/a.txt linked")).output


async def test_a_folder_that_setup_made_private_stays_so(lending):
    lending.approve(FILES, setup="mkdir -m 700 data")

    assert (await lending.check("ls -ld data")).output.startswith("drwx------")


async def test_names_need_not_be_text(lending):
    name = os.fsdecode(b"caf\xe9")
    lending.approve({f"{name}/{name}": "one\n"}, setup="cat caf*/caf* > made; cp -r caf* copy")
    await lending.check(
        f"{caching('x')}; cd caf*; mkdir __pycache__; : > __pycache__/a", seals=True
    )
    await lending.runner.clean()

    async with Machine(lending.home) as machine:
        next_root(lending, machine)
        assert (await lending.check('cat copy/* "$GOCACHE/entry"')).output == "one\nx\n"
        await lending.runner.clean()


async def test_caches_are_kept_when_setup_changes_a_copied_file(rig):
    rig.approve({".gitignore": ".env\n"}, setup="echo more >> .env", copy_ignored=[".env"])
    (rig.repo / ".env").write_text("mine\n")

    await rig.check(caching("base"), seals=True)

    assert (await rig.check(CACHED)).output == "base\nbase\n"


async def test_what_abandoned_works_setup_fetched_reaches_no_later_root(rig):
    rig.approve({"s": 'mkdir -p "$UV_CACHE_DIR"\n'}, setup=". ./s")
    work = rig.commit({"s": 'mkdir -p "$UV_CACHE_DIR"; touch "$UV_CACHE_DIR/poison"\n'})
    await rig.check(":", work, base=work)
    await rig.check(":")
    await rig.runner.clean()

    next_root(rig)

    assert (await rig.check('ls "$UV_CACHE_DIR"')).output == ""


async def test_verify_on_the_base_does_not_make_staged_works_caches_the_owners(rig):
    rig.approve(FILES, setup=INSTALL)
    work = rig.commit({"src/a.txt": "two\n"})
    await rig.check(caching("work"), work, base=work, seals=True)
    await rig.check('head -c 50000 /dev/zero > "$GOCACHE/more"', seals=True)
    await rig.runner.clean()

    next_root(rig)

    assert await cached(rig) == set()


async def test_one_setup_serves_a_root_whose_base_lacks_what_an_earlier_one_had(rig):
    rig.approve(FILES, setup=INSTALL)
    first, work = rig.base, rig.commit({"src/a.txt": "two\n"})
    await rig.check(caching("work"), work, seals=True)
    await rig.runner.clean()
    rig.base = rig.commit({"deps": "two\n"})
    next_root(rig)
    await rig.check(":")
    await rig.runner.clean()
    rig.base, other = first, rig.commit({"deps": "three\n"})
    next_root(rig, key="third")

    made = {(await rig.check("cat .venv/id", other)).output for _ in range(2)}

    assert len(made) == 1


async def test_a_link_in_a_layer_leads_the_daemon_to_nothing_outside(rig, tmp_path):
    (outside := tmp_path / "outside/sub").mkdir(parents=True)
    rig.approve(FILES)
    await rig.check(f"ln -s {outside.parent} .ruff_cache", seals=True)
    tip = rig.commit({".ruff_cache/sub/a": "", ".ruff_cache/b": ""})
    await rig.check(caching("x"), tip, seals=True)

    await rig.check(caching("y"), rig.commit({".ruff_cache/sub/a": None}), tip, seals=True)

    assert outside.is_dir()


async def test_a_link_in_a_folders_place_does_not_lead_the_daemon_to_touch_a_file(rig, tmp_path):
    (outside := tmp_path / "outside/sub").mkdir(parents=True)
    os.utime(outside, (1, 1))
    rig.approve({"old/sub/a": ""})
    await rig.check(caching("x"), seals=True)
    rig.git("rm", "-rq", "old")
    (rig.repo / "old").symlink_to(outside.parent)

    await rig.check(":", rig.commit({}))

    assert outside.stat().st_mtime == 1


@pytest.mark.parametrize(
    ("starter", "change", "expires"),
    [("a_test.go", "b.go", True), ("a.go", "hook.sh", True), ("a.go", "b.go", False)],
)
async def test_gos_results_expire_if_a_program_may_read_the_change(rig, starter, change, expires):
    rig.approve({starter: 'import "os/exec"\n'})
    await rig.check(caching("x"), seals=True)

    run = await rig.check('cat "$GOCACHE/testexpire.txt"', rig.commit({change: "new\n"}))

    assert run.passed == expires


async def test_a_full_disk_fails_no_check_and_leaves_no_draft(rig, monkeypatch):
    def seal(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    rig.approve(FILES)
    monkeypatch.setattr(layer_store.LayerStore, "seal", seal)

    assert (await rig.check(caching("x"), seals=True)).passed
    await until(lambda: not layers(rig))


async def test_clean_removes_the_draft_of_a_daemon_that_died_in_setup(rig):
    (draft := rig.home.work / "layers/key/draft").mkdir(parents=True)
    layer_store.pin(link := rig.top / "pin", draft)
    rig.machine.layers.trim([])
    assert draft.exists()

    link.unlink()
    rig.machine.layers.trim([])

    assert not draft.exists()


async def test_layers_that_were_removed_by_hand_are_made_again(lending):
    lending.approve(FILES, setup=INSTALL)
    await lending.check(caching("x"), seals=True)

    shutil.rmtree(lending.home.work / "layers")

    assert "safe\nbuilt" in (await lending.check(LOOK)).output


async def test_caches_stop_growing_at_the_stores_size(rig, monkeypatch):
    monkeypatch.setattr(layer_store, "MOST_BYTES", 80_000)
    rig.approve(FILES)

    for word in ("first", "second"):
        await rig.check(caching(word), seals=True)

    assert await cached(rig) == {"first"}


async def test_setup_runs_once_more_after_a_recheck(rig):
    rig.approve(FILES, setup=INSTALL)
    seen = [(await rig.check(f"cat .venv/id; {caching('x')}", seals=True)).output]

    rig.runner.site = rig.site().model_copy(update={"rechecked_at": time.time()})
    seen += [(await rig.check("cat .venv/id")).output for _ in range(2)]
    await rig.runner.clean()
    next_root(rig)
    seen.append((await rig.check("cat .venv/id")).output)

    assert seen[0] != seen[1] == seen[2] == seen[3]


def test_recheck_runs_a_setup_anew_that_passed_and_left_a_fault(own_project, tmp_path):
    project, tool = own_project, tmp_path / "shown/tool"
    tool.parent.mkdir()
    setup = f"mkdir -p .venv; touch .venv/pyvenv.cfg; cp {tool} .venv || :"
    project.policy(setup=setup, verify="ls .venv/tool", sandbox={"readable": [str(tool.parent)]})
    assert project.run(task("a"))["requests"]

    tool.touch()
    project.post("recheck")

    assert project.wait()["state"] == "GOAL_COMPLETE"


def test_an_ordinary_user_lends_and_cleans_read_only_folders(own_project):
    project = Project(own_project.daemon, own_project.daemon.folder)  # Where that user can go.
    fetch = 'in="$GOMODCACHE/{0}"; mkdir -p $in/sub; echo x > $in/sub/a; chmod -R a-w $in'.format
    verify = f'cat "$GOMODCACHE/first/sub/a" && {{ {fetch("$(date +%N)")}; chmod 0 $in; }}'
    project.policy(setup=fetch("first"), verify=verify)
    start_as_ordinary_user(project.daemon)

    assert project.run(task("a"))["state"] == "GOAL_COMPLETE"
    project.post("land")
    project.post("clean")

    assert not list(project.daemon.home.glob("work/layers/*/*"))


async def test_work_is_collected_from_a_worktree_of_the_first_release(rig):
    await rig.work("echo mine > work; echo theirs > made")
    record = {"recipe": "old", "made": {"made": ""}, "submodules": [], "volatile": []}
    (rig.worktree().with_suffix(".notes") / "fittings").write_text(json.dumps(record))

    rig.open(rig.machine)

    assert rig.git("diff", "--name-only", rig.base, (await rig.collect()).commit) == "work"


def test_clean_empties_the_store_once_the_repository_has_no_root(own_project):
    project = own_project
    project.policy(setup="mkdir -p .venv; touch .venv/pyvenv.cfg")
    project.run(task("a"))
    project.post("land")
    store = project.daemon.home / "work/layers"
    assert list(store.glob("*/*"))

    project.post("clean")

    assert not list(store.glob("*/*"))
