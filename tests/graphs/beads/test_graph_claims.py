"""Claims and heartbeats."""

import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.model.facts import Entry

pytestmark = pytest.mark.anyio


async def test_each_generation_claims_under_its_own_actor(bd, root):
    graph = await bd.graph(root)
    for actor in ("one", "two"):
        await graph.claim(f"{root}.1", actor)
        bead = bd.show(f"{root}.1")
        assert (bead["status"], bead["assignee"]) == ("in_progress", f"agentflow:{root}:{actor}")
    assert await graph.keep({f"{root}.1": "two"}) == {}
    assert "reclaimed" in (await graph.keep({f"{root}.1": "one"}))[f"{root}.1"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("update {root}.1 --claim", "assigned to owner"),
        ("update {root}.1 --status=blocked", "is blocked in Beads"),
        ("update {root} --defer=2099-01-01", "bd undefer {root}"),
        ("close {root}.1", "closed by hand"),
        ("close {root} --force", "{root} was closed by hand"),
        ("update {root}.1 --description=More", "{root}.1 changed after approval"),
        ("update {root} --acceptance=More", "{root} changed after approval"),
        ("update {root}.1 --parent=", "changed after approval"),
        ("dep add {root}.1 external:other:thing", "waits in Beads for external:other:thing"),
    ],
)
@pytest.mark.sample("assigned")
async def test_a_task_that_is_not_ready_is_refused_and_left_as_it_is(bd, root, command, complaint):
    graph = await bd.graph(root)
    bd(*command.format(root=root).split())
    before = bd.show(f"{root}.1")
    with pytest.raises(Refusal, match=complaint.format(root=root)):
        await graph.claim(f"{root}.1", "one")
    after = bd.show(f"{root}.1")
    assert (after["status"], after.get("assignee")) == (before["status"], before.get("assignee"))


async def test_a_blocked_task_is_not_claimed_although_bd_would_allow_it(bd, root):
    with pytest.raises(Refusal, match=f"waits in Beads for {root}.1"):
        await (await bd.graph(root)).claim(f"{root}.2", "one")


@pytest.mark.thorough
async def test_a_gate_on_a_distant_ancestor_holds_a_task_until_it_is_closed(bd, root):
    group = bd.create("Group", parent=root)
    leaf = bd.create("Leaf", parent=bd.create("Subgroup", parent=group))
    graph, gate = await bd.graph(root), bd.gate()
    bd("dep", "add", group, gate)
    with pytest.raises(Refusal, match=gate):
        await graph.claim(leaf, "one")
    bd("close", gate)
    await graph.claim(leaf, "one")
    assert bd.show(leaf)["status"] == "in_progress"


@pytest.mark.thorough
async def test_a_blocker_that_comes_during_the_claim_undoes_it(bd, root):
    graph, other = await bd.graph(root), bd.create("Other")
    bd.behave(f'[ "$3" = --claim ] && real dep add {root}.1 {other}')
    with pytest.raises(Refusal, match=other):
        await graph.claim(f"{root}.1", "one")
    assert bd.show(f"{root}.1")["status"] == "open"


@pytest.mark.thorough
async def test_a_claim_lost_to_a_quicker_rival_is_refused(bd, root):
    graph = await bd.graph(root)
    bd.behave('[ "$3" = --claim ] && real update "$2" --claim --actor=rival')
    with pytest.raises(Refusal, match="assigned to rival"):
        await graph.claim(f"{root}.1", "one")
    assert bd.show(f"{root}.1")["assignee"] == "rival"


@pytest.mark.thorough
async def test_a_deleted_bead_is_never_mistaken_for_one_with_a_longer_id(bd, root):
    graph = await bd.graph(root)
    bd("delete", f"{root}.1", "--force")
    similar = bd.create("Similar", f"--id={root}.10")
    with pytest.raises(Refusal, match="deleted"):
        await graph.claim(f"{root}.1", "one")
    await graph.record(Entry(key="k", task=f"{root}.1", text="Skipped.", closes=True))
    assert (bd.show(similar)["status"], bd.comments(similar)) == ("open", [])
    assert bd.comments(root)[0].startswith(f"{root}.1: Skipped.")


@pytest.mark.thorough
async def test_heartbeats_and_guards_are_used_where_bd_has_them(bd, root):
    """Only the calls are checked: the version is scripted, and so are the answers to them."""
    bd.behave("""
        [ "$1" = version ] && exec echo '{"schema_version": 1, "version": "1.3.4"}'
        [ "$1" = heartbeat ] && exit 0
        for word; do shift; case $word in --if-assignee=*) ;; *) set -- "$@" "$word";; esac; done
    """)
    graph = await bd.graph(root)
    for actor in ("one", "two"):
        await graph.claim(f"{root}.1", actor)
    await graph.keep({f"{root}.1": "two"})
    assert any(f"--if-assignee=agentflow:{root}:one" in call for call in bd.calls)
    assert bd.calls[-1] == f"heartbeat {root}.1 --json --sandbox --actor=agentflow:{root}:two"
