"""From beads to a plan."""

import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.model import Plan, Row

pytestmark = pytest.mark.anyio


async def test_plain_beads_become_tasks_on_the_default_route(bd):
    root = bd.create("Retry", "--type=epic", "--description=On 503 only")
    first = bd.create("Back off", "-d", "Double it", "--design=A table", "--acceptance=It waits",
                      "--priority=0", parent=root)  # fmt: skip
    second = bd.create("Document it", f"--deps={first}", parent=root)
    bd.create("Another root")
    assert await bd.plan(root) == Plan(
        id=root,
        goal="Retry\n\nOn 503 only",
        tasks=[
            {
                "id": first,
                "title": "Back off",
                "prompt": "Double it\n\nDesign:\nA table",
                "priority": 2,
                "acceptance": [{"id": "A1", "text": "It waits"}],
            },
            {"id": second, "title": "Document it", "prompt": "Document it", "needs": [first]},
        ],
    )


async def test_metadata_carries_the_other_fields_and_acceptance_text_is_never_dropped(bd):
    root = bd.create("Goal", "--acceptance=All pass", check="make test", verify="make lint")
    row = {"id": "A1", "text": "Fast", "check": "bench"}
    bd.create("Task", "--acceptance=Fast\nPretty", parent=root, writes=["src"], acceptance=[row])
    other = bd.create("Other", parent=root)
    bd("update", other, '--set-metadata=agentflow={"check": "true", "id": "other"}')
    plan = await bd.plan(root)
    assert plan.verify == "make lint"
    assert plan.acceptance == (Row(id="G1", text="All pass", check="make test"),)
    assert plan.tasks[0].writes == ("src",)
    assert plan.tasks[0].acceptance == (Row(**row), Row(id="A2", text="Pretty"))
    assert plan.tasks[1].id == "other"
    assert plan.tasks[1].acceptance == (Row(id="A1", text="Other", check="true"),)


@pytest.mark.thorough
async def test_a_nested_parent_is_a_grouping_whose_words_reach_its_tasks(bd):
    root = bd.create("Goal")
    group = bd.create("Storage", "--description=Use SQLite", parent=root)
    leaf = bd.create("Schema", parent=group)
    after = bd.create("Report", f"--waits-for={group}", parent=root)
    tasks = {task.id: task for task in (await bd.plan(root)).tasks}
    assert (tasks[group].prompt, tasks[leaf].parent) == ("", group)
    assert tasks[leaf].prompt == "Schema\n\nThis is part of: Storage\n\nUse SQLite"
    assert tasks[after].needs == (leaf,)


@pytest.mark.thorough
async def test_gates_and_beads_closed_earlier_are_reported_and_are_no_tasks(bd, root):
    gate = bd.gate(parent=root)
    bd("dep", "add", f"{root}.2", gate)
    bd("close", f"{root}.1")
    reading = await bd.read(root)
    assert [(task["id"], task["needs"]) for task in reading.document["task"]] == [(f"{root}.2", [])]
    assert f"{root}.1 was closed without agentflow" in reading.remarks[0]
    assert f"{root}.2 waits for {gate}" in reading.remarks[1]
    again = await bd.read(root, known=[f"{root}.1"])
    assert list(again.source.beads) == [f"{root}.1", f"{root}.2"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["close", "{root}", "--force"], "bd reopen {root}"),
        (["update", "{root}.1", '--metadata={{"agentflow": 3}}'], "{root}.1: .* an object"),
        (["update", "{root}.1", '--metadata={{"agentflow": {{"needs": []}}}}'], "bd dep add"),
        (["update", "{root}.1", '--metadata={{"agentflow": {{"wrytes": []}}}}'], "1.*'writes'"),
        (["update", "{root}.1", '--metadata={{"agentflow": {{"acceptance": 1}}}}'], "a list"),
        (["delete", "{root}.1", "{root}.2", "--force"], "bd create --parent {root}"),
    ],
)
@pytest.mark.sample("command1")
async def test_a_faulty_root_is_refused_with_the_fix(bd, root, command, complaint):
    bd(*(word.format(root=root) for word in command))
    with pytest.raises(Refusal, match=complaint.format(root=root)):
        await bd.plan(root)


@pytest.mark.thorough
async def test_a_part_of_an_id_names_no_root(bd, root):
    with pytest.raises(Refusal, match="whole id"):
        await bd.read(root[:-1])


@pytest.mark.thorough
async def test_open_work_under_a_closed_parent_is_refused(bd, root):
    bd.create("Leaf", parent=f"{root}.1")
    bd("close", f"{root}.1", "--force")
    with pytest.raises(Refusal, match=f"bd reopen {root}.1"):
        await bd.read(root)
