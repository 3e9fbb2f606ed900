import anyio
import psutil
import pytest

from agentflowd.core.common import Refusal
from agentflowd.graphs.beads.bd import Bd
from agentflowd.ports import Unavailable

pytestmark = pytest.mark.anyio


@pytest.mark.thorough
async def test_a_call_that_hangs_is_ended_with_its_children_at_the_deadline(bd, monkeypatch):
    monkeypatch.setattr("agentflowd.graphs.beads.bd.DEADLINE", 4)
    bd.behave('sleep 600 & echo $! >"$here/child"; wait')
    with pytest.raises(Unavailable, match="no answer in 4 s"):
        await bd.client().everything()
    child = int((bd.folder / "child").read_text())
    with anyio.fail_after(30):
        while any(
            process.pid == child and process.info["status"] != psutil.STATUS_ZOMBIE
            for process in psutil.process_iter(["status"])
        ):
            await anyio.sleep(0.01)


@pytest.mark.thorough
async def test_calls_to_one_workspace_never_overlap(bd, root):
    bd.behave('mkdir "$here/busy" || exit 1; real "$@"; rmdir "$here/busy"; exit')
    async with anyio.create_task_group() as group:
        for _ in range(5):
            group.start_soon(bd.client().everything)
    assert len(bd.calls) == 5


@pytest.mark.thorough
async def test_a_listing_in_an_envelope_and_with_warnings_is_read(bd, root):
    graph = await bd.graph(root)
    bd.behave("""echo warning >&2; echo '{"schema_version":1,"data":'; real "$@"; exec echo }""")
    assert len(await graph.listing()) == 3


async def test_bd_gets_the_pinned_workspace_no_metrics_and_no_stray_variable(bd, monkeypatch):
    for name in ("BD_ACTOR", "BEADS_DB", "BEADS_DIR", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "stray")
    bd.behave('env >"$here/env"')
    await (await Bd.find(bd.checkout, bd.path)).everything()
    seen = (bd.folder / "env").read_text()
    assert "stray" not in seen
    assert {"BD_DISABLE_METRICS=1", f"BEADS_DIR={bd.workspace}"} <= set(seen.splitlines())


async def test_a_missing_program_or_workspace_is_refused_with_the_fix(bd, tmp_path):
    with pytest.raises(Refusal, match="not on your PATH"):
        await Bd.find(bd.checkout, str(tmp_path))
    with pytest.raises(Refusal, match="bd init"):
        await Bd.find(bd.folder, bd.path)
    with pytest.raises(Refusal, match="is missing"):
        await Bd.find(bd.checkout, bd.path, named=str(bd.checkout / "deep/.beads"))
