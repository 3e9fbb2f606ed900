"""Approval shows all that it pins."""

from typing import get_args

import pytest
from pydantic import BaseModel

from agentflowd.core.model import Plan, Policy, Row, TaskSpec
from agentflowd.views.approve import Preview
from tests.support.daemon import task

GATE = {"workflows": ["ci.yml"], "triage": {}}
PLAN = Plan(
    id="goal",
    goal="Reach it",
    acceptance=[Row(id="G1", text="Sound")],
    tasks=[TaskSpec(id="a", prompt="Do it", acceptance=[Row(id="A1", text="Done")])],
)
GATED = PLAN.model_copy(update={"tasks": (*PLAN.tasks, TaskSpec(id="ci", ci=GATE))})
POLICY = Policy(routes={"coding": {"provider": "command"}})


def text_of(plan, policy):
    rest = dict.fromkeys(Preview.model_fields.keys() - {"plan", "policy", "exit_status"}, "")
    rest |= {"fates": {}, "allowed": {}}
    own = {key: value for key in ("setup", "verify") if (value := getattr(plan, key))}
    preview = Preview.model_construct(
        **rest | {"root": plan.id}, plan=plan, policy=policy.model_copy(update=own)
    )
    return preview.text


def variants(model):
    """For each key at any depth: its path, and the model with another value there."""
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if isinstance(value, BaseModel):
            others = list(variants(value))
        elif isinstance(value, dict) and value:
            others = [(path, {k: v}) for k in value for path, v in variants(value[k])]
        elif isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
            others = [(path, (v, *value[1:])) for path, v in variants(value[0])]
        else:
            others = [("", another(value, field.annotation))]
        for path, other in others:
            yield f"{name} {path}".strip(), model.model_copy(update={name: other})


def another(value, kind):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float) or "float" in str(kind):
        return (value or 0) + 1
    if value is None and (inner := next(filter(_is_model, get_args(kind)), None)):
        return inner.model_validate(GATE)
    return {tuple: ("other",), dict: {"other": 1}}.get(type(value), "other")


def _is_model(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def test_a_change_to_any_key_changes_what_is_shown():
    gate_first = GATED.model_copy(update={"tasks": GATED.tasks[::-1]})
    shown = {path: (text_of(PLAN, POLICY), text_of(p, POLICY)) for path, p in variants(PLAN)}
    shown |= {path: (text_of(PLAN, POLICY), text_of(PLAN, p)) for path, p in variants(POLICY)}
    shown |= {
        path: (text_of(gate_first, POLICY), text_of(plan, POLICY))
        for path, plan in variants(gate_first)
        if path.startswith("tasks ci ")
    }

    assert {"remote", "tasks acceptance final", "tasks ci triage writes"} <= shown.keys()
    assert [path for path, (before, after) in shown.items() if before == after] == []


@pytest.mark.parametrize(
    ("writes", "said"),
    [(["a.txt"], "and by `retry --allow` extra"), (["b.txt"], "a loses what `retry --allow`")],
)
def test_approval_says_what_becomes_of_an_allowance(project, writes, said):
    project.approve(task("a"))
    project.post("retry", task="a", allow=["extra"])

    assert said in project.ctl("approve", project.plan(task("a", writes=writes), task("b")), "-y")


def test_approving_the_same_plan_again_names_the_allowance_that_stands(project):
    project.approve(task("a"))
    project.post("retry", task="a", allow=["extra"])

    said = project.ctl("approve", project.plan_file, "-y")

    assert "a may still write what `retry --allow` added: extra." in said
