"""Writes a plan into Beads as a new root, which reads back as the same plan."""

import json
from typing import Any

from agentflowd.core.common import Refusal
from agentflowd.core.model import Plan, Row, TaskSpec
from agentflowd.graphs.beads.bd import Bd, unconfirmed
from agentflowd.graphs.beads.bead import Bead, meaning
from agentflowd.graphs.beads.to_plan import USUAL_PRIORITY

_TITLE_BYTES = 500


async def write_root(bd: Bd, plan: Plan) -> str:
    """Gives the root's id. Writing the same plan again changes nothing."""
    root = f"{await bd.prefix()}-{plan.id}"
    rows = _rows(plan, root)
    wanted = {row["id"]: Bead.model_validate({**row, "created_at": 0}) for row in rows}

    async def missing() -> list[dict[str, Any]]:
        found = await bd.some(wanted)
        for name in wanted.keys() & found.keys():
            # `bd import` would overwrite it.
            if meaning(found[name], wanted) != meaning(wanted[name], wanted):
                raise Refusal(
                    "bead-exists",
                    f"Beads has a different {name} already: change it with `bd update`, or give "
                    "the plan another id",
                )
        return [row for row in rows if row["id"] not in found]

    if new := await missing():
        complaint = await bd.write_file("import", content="\n".join(map(json.dumps, new)))
        if await missing():
            raise unconfirmed(f"all of {root}", complaint)
    return root


def _rows(plan: Plan, root: str) -> list[dict[str, Any]]:
    # No dots: bd numbers a parent's children `parent.1`, without looking for imported ones.
    names = {task.id: f"{root}-{task.id}" for task in plan.tasks}
    parents = {task.parent for task in plan.tasks}
    headline, _, rest = plan.goal.partition("\n\n")
    goal = plan.model_dump(mode="json", exclude_defaults=True, exclude={"tasks", "goal"})
    if headline != _title(headline) or rest != rest.strip():
        goal["goal"], rest = plan.goal, plan.goal
    rows = [_row(root, headline, rest, plan.acceptance, goal, "epic")]
    for position, task in enumerate(plan.tasks):
        own = {**_settings(task, task.id in parents), "position": position}
        kind = "epic" if task.id in parents else "task"
        edges = [
            (names[task.parent] if task.parent else root, "parent-child"),
            *((names[need], "blocks") for need in dict.fromkeys(task.needs)),
        ]
        rows.append(
            _row(names[task.id], task.label, task.prompt, task.acceptance, own, kind)
            | {
                "priority": min(4, max(0, USUAL_PRIORITY - task.priority)),
                "dependencies": [
                    {"issue_id": names[task.id], "depends_on_id": target, "type": type_}
                    for target, type_ in edges
                ],
            }
        )
    return rows


def _settings(task: TaskSpec, has_children: bool) -> dict[str, Any]:
    """What the bead's own fields cannot say."""
    native = {"title", "prompt", "needs", "parent", "priority"}
    own = task.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=native)
    if task.title != _title(task.label):
        own["title"] = task.title
    # Else a parent's description would be read as background, and a lone title as the prompt.
    if has_children == bool(task.prompt):
        own["prompt"] = task.prompt
    if abs(task.priority) > USUAL_PRIORITY:
        own["priority"] = task.priority
    return own


def _row(
    name: str, title: str, text: str, rows: tuple[Row, ...], own: dict[str, Any], kind: str
) -> dict[str, Any]:
    return {
        "id": name,
        "title": _title(title),
        "description": text,
        "acceptance_criteria": "\n".join(row.text for row in rows),
        "issue_type": kind,
        "status": "open",
        "priority": USUAL_PRIORITY,
        "metadata": {"agentflow": own},
    }


def _title(text: str) -> str:
    return text.partition("\n")[0].encode()[:_TITLE_BYTES].decode(errors="ignore").strip()
