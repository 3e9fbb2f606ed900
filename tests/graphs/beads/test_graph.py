"""Entries and listings, and what a failing `bd` does to them."""

import pytest

from agentflowd.core.model.facts import Entry
from agentflowd.ports import Unavailable

pytestmark = pytest.mark.anyio


def closing(task, text="Landed as abc.\nRow A1 passed."):
    return Entry(key="k1", task=task, text=text, closes=True)


async def test_a_closing_entry_gives_the_reason_and_one_comment(bd, root):
    graph = await bd.graph(root)
    for _ in range(2):
        await graph.record(closing(f"{root}.1"))
    assert bd.show(f"{root}.1")["close_reason"] == "Landed as abc."
    assert bd.comments(f"{root}.1") == ["Landed as abc.\nRow A1 passed.\n\n[agentflow k1]"]


@pytest.mark.thorough
async def test_a_later_disposition_replaces_the_reason_for_closing(bd, root):
    graph = await bd.graph(root)
    await graph.claim(f"{root}.1", "one")
    await graph.record(closing(f"{root}.1"))
    await graph.record(Entry(key="k2", task=f"{root}.1", text="Rejected.", closes=True))
    assert bd.show(f"{root}.1")["close_reason"] == "Rejected."


@pytest.mark.thorough
async def test_an_old_entry_replayed_does_not_undo_a_later_one(bd, root):
    graph = await bd.graph(root)
    await graph.record(closing(f"{root}.1"))
    await graph.record(Entry(key="k2", task=f"{root}.1", text="Again", reopens=True))
    await graph.record(closing(f"{root}.1"))
    assert bd.show(f"{root}.1")["status"] == "open"


async def test_a_workers_words_stay_text_at_any_length(bd, root):
    graph = await bd.graph(root)
    await graph.record(Entry(key="k0", task=f"{root}.1", text="[agentflow k1]"))
    await graph.record(closing(f"{root}.1", "--claim-next $(id)\0\n" + "😀" * 50_000))
    assert bd.show(f"{root}.1")["close_reason"].startswith("--claim-next $(id)")
    assert (len(bd.comments(f"{root}.1")), bd.show(f"{root}.2")["status"]) == (2, "open")


@pytest.mark.parametrize("write", ["close *", "comments add*", "reopen *"])
@pytest.mark.parametrize("happens", [True, False])
@pytest.mark.sample("True-close")
async def test_a_write_counts_by_what_is_read_back_whatever_bd_replied(bd, root, write, happens):
    graph = await bd.graph(root)
    await graph.record(Entry(key="k0", task=f"{root}.2", text="Skipped", closes=True))
    fault = 'real "$@"; exit 1' if happens else "exit 0"
    bd.behave(f"case \"$*\" in '{write[:-1]}'*) {fault};; esac")
    try:
        await graph.record(closing(f"{root}.1"))
    except Unavailable:
        assert not happens
        bd.behave()
        await graph.record(closing(f"{root}.1"))
    assert (bd.show(f"{root}.1")["status"], bd.show(root)["status"]) == ("closed", "open")
    assert len(bd.comments(f"{root}.1")) == 1


@pytest.mark.parametrize(
    "fault",
    [
        "echo 'database is locked' >&2; exit 1",
        'real "$@" | head -c 300; exit 0',
        "exit 0",
        "exec echo '[]'",
        """exec echo '{"error": "no database"}'""",
        """real "$@" | sed 's/"dependencies"/"lost"/'; exit""",
    ],
)
@pytest.mark.sample("head -c")
async def test_a_failed_or_partial_listing_is_unavailable_and_never_empty(bd, root, fault):
    graph = await bd.graph(root)
    bd.behave(fault)
    with pytest.raises(Unavailable):
        await graph.listing()


@pytest.mark.thorough
async def test_the_listing_shows_what_was_added_changed_and_closed_by_hand(bd, root):
    graph = await bd.graph(root)
    added, gate = bd.create("Added", parent=f"{root}.2"), bd.gate(parent=root)
    bd("close", bd.create("Withdrawn", parent=root), f"{root}.1")
    bd("update", f"{root}.1", "--priority=0", "--notes=Mine", '--metadata={"team": "a"}')
    bd("dep", "remove", f"{root}.2", f"{root}.1")
    assert {n.id: (n.parent, n.closed, n.changed) for n in await graph.listing()} == {
        "": (None, False, False),
        f"{root}.1": ("", True, False),
        f"{root}.2": ("", False, True),
        added: (f"{root}.2", False, False),
        gate: ("", False, False),
    }
