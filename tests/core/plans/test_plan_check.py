from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.common import globs
from agentflowd.core.model import Plan, Policy
from agentflowd.core.plans import plan_check
from agentflowd.supervisor.operations.plan import Examined
from agentflowd.views import plan as view
from tests.support.daemon import task


def plan_of(*tasks):
    return Plan.model_validate({"id": "goal", "goal": "Reach it", "task": tasks})


def overlaps(*tasks, **policy):
    plan = plan_of(*tasks)
    return [
        c.subjects for c in plan_check.overlaps(plan, Policy(**policy), plan_check.shape(plan), ())
    ]


def text_of(plan):
    return view.forecast("plan", Examined(plan, plan_check.shape(plan), 0, [], [])).text


def test_the_graph_is_drawn_with_its_critical_path():
    needs = {"a": "", "b": "", "c": "a", "d": "ab", "e": "d", "f": "bce"}

    text = text_of(plan_of(*(task(name, needs=list(each)) for name, each in needs.items())))

    assert text.splitlines() == [
        "plan is valid: 6 tasks in 4 steps.",
        "",
        "  ●      a  Make a",
        "  │ ○    b  Make b",
        "  ├─│─○  c  Make c",
        "  ●─┤ │  d  Make d",
        "  ● │ │  e  Make e",
        "  ●─┴─╯  f  Make f",
        "",
        "● Critical path: a → d → e → f",
    ]


def test_only_tasks_that_could_run_together_overlap():
    wide, within = task("wide", writes=["src"]), task("within", writes=["src/a.py", "uv.lock"])
    later, lock = task("later", writes=["src"], needs=["wide"]), task("lock", writes=["uv.lock"])
    study = task("study", writes=["**"], **{"class": "research"})

    assert overlaps(within, wide, later, lock, study, shared=["uv.lock"]) == [("wide", "within")]


GLOBS = ["**", "a", "b", "a/x.py", "a/y.md", "a/*.py", "a/*.md", "a/x*", "*/x.py", "a/b/**"]


@given(st.lists(st.lists(st.sampled_from(GLOBS), min_size=1, max_size=2), min_size=2, max_size=4))
def test_a_warning_comes_exactly_when_the_scheduler_would_hold_a_task_back(boundaries):
    writes = {f"t{number}": each for number, each in enumerate(boundaries)}

    found = overlaps(*(task(name, writes=each) for name, each in writes.items()))

    assert bool(found) == any(globs.may_overlap(a, b) for a, b in combinations(boundaries, 2))
    for first, *others in found:
        assert all(globs.may_overlap(writes[first], writes[other]) for other in others)


@pytest.mark.thorough
def test_ten_thousand_tasks_take_few_comparisons_and_few_lines(monkeypatch):
    compared = []
    monkeypatch.setattr(globs, "may_overlap", lambda *pair: compared.append(pair))
    wide = (task(f"w{n}", writes=[f"src/{n}/**"]) for n in range(5000))
    deep = (task(f"d{n}", needs=[f"d{n - 1}"] * bool(n)) for n in range(5000))
    plan = plan_of(*wide, *deep)

    assert not list(plan_check.overlaps(plan, Policy(), plan_check.shape(plan), ()))
    assert len(compared) < 10_000
    assert len(text_of(plan).splitlines()) < 30
