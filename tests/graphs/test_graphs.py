"""What the supervisor may count on, whichever source a root's graph has."""

import uuid

import pytest

from agentflowd.core.model import Plan
from agentflowd.core.model.facts import Entry, Node
from agentflowd.graphs.beads.from_plan import write_root
from agentflowd.graphs.plan_file import PlanFileGraph

pytestmark = pytest.mark.anyio

PLAN = Plan(
    id="goal",
    goal="Reach it",
    tasks=[
        {"id": "group", "title": "Group"},
        {"id": "first", "prompt": "One", "parent": "group"},
        {"id": "second", "prompt": "Two", "needs": ["first"]},
    ],
)


class Subject:
    """Like the supervisor, it journals an entry before it hands it to the graph."""

    def __init__(self):
        self.closed = set()

    def journal(self):
        return [Node(id="", parent=None, closed=None in self.closed)] + [
            Node(id=task.id, parent=task.parent or "", closed=task.id in self.closed)
            for task in PLAN.tasks
        ]

    async def record(self, key, task, **kind):
        if kind:
            (self.closed.add if "closes" in kind else self.closed.discard)(task)
        await self.graph.record(Entry(key=key, task=task, text=f"Entry {key}", **kind))

    async def listed_as_closed(self):
        return {node.id for node in await self.graph.listing() if node.closed}


@pytest.fixture(
    params=["plan file", pytest.param("beads", marks=pytest.mark.xdist_group("workspace"))]
)
async def subject(request):
    subject = Subject()
    if request.param == "beads":
        bd = request.getfixturevalue("bd")
        plan = PLAN.model_copy(update={"id": uuid.uuid4().hex})
        subject.graph = await bd.graph(await write_root(bd.client(), plan))
    else:
        subject.graph = PlanFileGraph(subject.journal)
    return subject


async def test_the_listing_has_one_root_and_every_task_under_its_parent(subject):
    listing = await subject.graph.listing()
    assert sorted((node.id, node.parent) for node in listing) == [
        ("", None),
        ("first", "group"),
        ("group", ""),
        ("second", ""),
    ]
    assert not any(node.closed or node.changed for node in listing)


@pytest.mark.sample("plan file")
async def test_claims_can_be_repeated_and_succeeded_and_neither_they_nor_notes_close(subject):
    for actor in ("one", "one", "two"):
        await subject.graph.claim("first", actor)
    await subject.record("note", "first")
    assert await subject.listed_as_closed() == set()


async def test_a_closing_entry_closes_its_task_alone_however_often_it_is_replayed(subject):
    await subject.graph.claim("first", "one")
    for _ in range(2):
        await subject.record("done", "first", closes=True)
        assert await subject.listed_as_closed() == {"first"}
    await subject.graph.claim("second", "two")


@pytest.mark.sample("plan file")
async def test_a_task_can_be_skipped_before_it_is_ready(subject):
    await subject.record("skip", "second", closes=True)
    assert await subject.listed_as_closed() == {"second"}


@pytest.mark.sample("plan file")
async def test_a_reopened_task_can_be_claimed_again(subject):
    await subject.graph.claim("first", "one")
    await subject.record("done", "first", closes=True)
    await subject.record("again", "first", reopens=True)
    await subject.graph.claim("first", "two")
    assert await subject.listed_as_closed() == set()


@pytest.mark.sample("plan file")
async def test_only_its_own_entry_closes_the_root(subject):
    for task in ("first", "group", "second"):
        await subject.record(task, task, closes=True)
    assert "" not in await subject.listed_as_closed()
    await subject.record("complete", None, closes=True)
    assert "" in await subject.listed_as_closed()


@pytest.mark.sample("plan file")
async def test_a_task_that_the_daemon_added_is_claimed_and_closed_without_touching_others(subject):
    await subject.graph.claim("triage", "one")
    await subject.record("done", "triage", closes=True)
    assert await subject.listed_as_closed() == set()
