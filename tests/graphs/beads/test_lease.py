import anyio
import pytest

from agentflowd.core.model.facts import Entry
from agentflowd.graphs.beads.lease import TERM, Holder
from agentflowd.ports import Unavailable

pytestmark = pytest.mark.anyio

RIVAL = Holder("elsewhere", 7, "rival")


async def test_the_lease_keeps_out_another_controller_until_it_expires(bd, root):
    ours, theirs = await bd.graph(root), await bd.graph(root, RIVAL)
    await ours.claim(f"{root}.1", "one")
    for _ in range(2):
        bd.clock.time += TERM - 1
        with pytest.raises(Unavailable, match="Another controller"):
            await theirs.claim(f"{root}.1", "other")
        await ours.keep({})
    bd.clock.time += TERM
    await theirs.claim(f"{root}.1", "other")
    with pytest.raises(Unavailable, match="Another controller"):
        await ours.record(Entry(key="k", task=f"{root}.1", text="Done", closes=True))
    assert bd.show(f"{root}.1")["status"] == "in_progress"
    assert len(bd.leases(root)) == 1


@pytest.mark.thorough
async def test_a_later_epoch_takes_the_lease_at_once_and_fences_the_earlier(bd, root):
    earlier, later = await bd.graph(root), await bd.graph(root, Holder("journal", 2, "second"))
    await earlier.keep({})
    await later.keep({})
    with pytest.raises(Unavailable, match="Another controller"):
        await earlier.keep({})


@pytest.mark.thorough
async def test_of_controllers_that_race_for_the_lease_at_most_one_wins(bd, root):
    graphs = [await bd.graph(root, Holder(f"machine{n}", 1, "x")) for n in range(4)]
    winners = []

    async def race(graph):
        try:
            await graph.keep({})
        except Unavailable:
            return
        winners.append(graph)

    # Calls take turns, so all four look before any of them writes.
    async with anyio.create_task_group() as group:
        for graph in graphs:
            group.start_soon(race, graph)
    assert sum("--add-label" in call for call in bd.calls) > 1
    assert len(bd.leases(root)) == len(winners) <= 1


@pytest.mark.thorough
async def test_releasing_frees_our_claims_and_the_lease_but_nobody_elses(bd, root):
    graph = await bd.graph(root)
    await graph.claim(f"{root}.1", "one")
    bd("update", f"{root}.2", "--assignee=owner")
    await graph.release(but=())
    assert (bd.show(f"{root}.1")["status"], bd.leases(root)) == ("open", [])
    assert bd.show(f"{root}.2")["assignee"] == "owner"
