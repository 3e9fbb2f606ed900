"""`setup`, caches and what one run can leave for the next."""

import pytest

from agentflowd.ports import Check, Placement

pytestmark = pytest.mark.anyio

SETUP = (
    'mkdir -p env "$UV_CACHE_DIR"; echo good | tee env/lib > "$UV_CACHE_DIR/lib"; date +%N > env/id'
)
POISON = (
    'echo evil > "$UV_CACHE_DIR/lib"; mkdir -p "$CARGO_HOME"; echo evil > "$CARGO_HOME/new"; '
    'echo evil > "$TMPDIR/left"; echo evil > left'
)
LOOK = 'cat env/lib "$UV_CACHE_DIR/lib" "$CARGO_HOME/new" "$TMPDIR/left" left 2>/dev/null'


async def test_setup_runs_once_and_no_run_s_leftovers_reach_the_next(confined):
    rig = confined
    rig.approve({".gitignore": "env\n"}, setup=SETUP)
    first = await rig.check(f"cat env/id; {POISON}")
    await rig.work(f"{POISON}; echo evil > env/lib")
    await rig.collect()
    rig.runner.retain([])

    assert (await rig.check(LOOK)).output == "good\ngood\n"
    assert (await rig.check("cat env/id")).output == first.output
    assert (await rig.work(f"{LOOK}; :")).last_words == "good\ngood"


async def test_a_failed_setup_comes_back_unless_the_writer_is_to_mend_it(rig):
    rig.approve(setup="echo broken; exit 4")
    placement = Placement(launch="L", start=rig.base, base=rig.base, tools=["sh", "no-such-tool"])

    for run in (await rig.check("true"), await rig.runner.prepare(placement)):
        assert (run.ending, run.status, run.output) == ("setup-failed", 4, "broken\n")
    bench = await rig.runner.prepare(placement.model_copy(update={"despite_setup": True}))
    assert (bench.head, bench.missing_tools) == (rig.base, ("no-such-tool",))


async def test_regenerating_keeps_only_the_named_paths_even_where_they_break_setup(rig):
    rig.approve({"lock": "<<<<<<< ours\n"}, setup="! grep -q '<' lock")
    check = Check(commit=rig.base, base=rig.base, command="echo new > lock; echo new > README")

    commit = await rig.runner.regenerate(check, ["lock"])
    failed = await rig.runner.regenerate(check.model_copy(update={"command": "exit 2"}), ["lock"])

    assert rig.git("diff", "--name-only", rig.base, commit) == "lock"
    assert failed.status == 2
