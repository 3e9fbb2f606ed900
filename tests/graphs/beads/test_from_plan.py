import uuid

import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.model import Plan
from agentflowd.graphs.beads.from_plan import write_root
from agentflowd.ports import Unavailable

pytestmark = pytest.mark.anyio


def awkward_plan(name, goal="Line one\nline two"):
    row = {"id": "R", "text": "Two\n\n lines", "check": "test 1e5 = '$x'", "final": False}
    tasks = [
        {"id": "z", "prompt": "--force é 😀 " * 40, "priority": 9, "timeout": 90, "review": True},
        {"id": "group", "title": "é" * 400, "needs": ["z"], "priority": -1},
        {"id": "1", "title": "Only a title", "parent": "group", "acceptance": [row]},
        {"id": "both", "title": "Works too", "prompt": "Join them", "class": "research"},
        {"id": "b.c", "prompt": "Part", "parent": "both", "writes": ["src/*.py"]},
        {"id": "gate", "ci": {"workflows": ["CI"]}, "needs": ["both"]},
    ]
    return Plan(id=name, goal=goal, setup="", verify="make", acceptance=[row], tasks=tasks)


@pytest.mark.parametrize("goal", ["Short", "Title\n\nand more", "Line one\nline two", "é" * 600])
@pytest.mark.sample("Line one")
async def test_a_plan_written_into_beads_reads_back_the_same(bd, goal):
    plan = awkward_plan(uuid.uuid4().hex, goal)
    assert await bd.plan(await write_root(bd.client(), plan)) == plan


@pytest.mark.thorough
async def test_a_root_larger_than_the_default_limits_of_bd_is_read_whole(bd):
    plan = Plan(id="big", goal="Many", tasks=[{"id": f"n{n}", "title": "T"} for n in range(210)])
    assert await bd.plan(await write_root(bd.client(), plan)) == plan


@pytest.mark.thorough
async def test_writing_again_changes_nothing_and_never_overwrites(bd):
    assert await write_root(bd.client(), awkward_plan("fix")) == "t-fix"
    bd("close", "t-fix-z")
    await write_root(bd.client(), awkward_plan("fix"))
    with pytest.raises(Refusal, match="different t-fix"):
        await write_root(bd.client(), awkward_plan("fix", "Another goal"))
    assert (bd.show("t-fix")["title"], bd.show("t-fix-z")["status"]) == ("Line one", "closed")


async def test_an_import_that_wrote_nothing_is_not_taken_for_done(bd):
    bd.behave('[ "$1" = import ] && exit 0')
    with pytest.raises(Unavailable, match="does not show all of t-lost"):
        await write_root(bd.client(), awkward_plan("lost"))
