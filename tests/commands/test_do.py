import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.model import Plan, Policy
from agentflowd.core.plans import drafting, toml_reading
from tests.support.model_server import ModelServer, Work
from tests.support.repos import listing, write


@pytest.mark.thorough
def test_one_yes_mends_a_red_suite_in_a_repository_that_never_saw_init(own_project):
    project = own_project
    (project.repo.path / ".agentflow/policy.toml").unlink()
    (project.repo.path / ".agentflow").rmdir()
    project.repo.commit({"Makefile": "test:\n\ttest -f fixed\n"})
    before = listing(project.repo.path)
    with ModelServer(lambda request: Work(["touch fixed"])) as server:
        project.daemon.env |= server.environment("claude")

        output = project.ctl("do", "Fix the café's tests", input="y\n")

    assert output.count("[y/N]") == 1 and "$ make test" in output
    assert "fixed" in project.staged(root="fix-the-cafe-s-tests")
    assert {request.contract.get("role") for request in server.requests} >= {"coding", "review"}
    assert listing(project.repo.path) == before


def test_the_same_words_twice_make_two_roots_and_a_no_runs_nothing(project):
    words = ("do", "Add <work>touch x</work>", "--check", "test -f x")

    assert "Not approved" in project.ctl(*words, status=1)
    project.ctl(*words, "--yes")
    project.ctl(*words, "--yes", "--detach")

    ids = [root["id"] for root in project.get("status").json()["roots"]]
    assert ids == ["add-work-touch-x-work", "add-work-touch-x-work-2"]


@pytest.mark.parametrize(("options", "reviews"), [((), 1), (("--writes", "x"), 0)])
def test_it_is_reviewed_unless_its_files_are_named_and_never_meets_its_cap(
    project, options, reviews
):
    quick = project.scripted_route
    project.policy(reviewer=True, routes={"quick": quick}, limits={"launch_multiplier": 1})
    words = ("do", "Add <work>touch x</work>", "--check", "test -f x", "--route", "quick")

    project.ctl(*words, *options, "--yes")

    routes = [event["data"]["route"] for event in project.events("launch-reserved")]
    assert routes == ["quick", *["review"] * reviews]


def test_a_task_never_revises_a_root_that_took_its_id_during_the_question(project):
    first, second = (
        project.post("plans/single", task=f"Fix the failing test in {name}", checks=["true"])
        | {"path": project.daemon.env["PATH"], "new": True}
        for name in "ab"
    )

    project.post("approve", **first)
    project.post("approve", **second, refused="id-taken")

    assert project.status()["goal"] == "Fix the failing test in a"


@pytest.mark.thorough
def test_detected_settings_lie_below_the_users(own_project):
    project = own_project
    own = project.repo.path / ".agentflow/policy.toml"
    users = 'verify = "make mine"\n' + own.read_text()
    own.unlink()
    project.repo.commit({"go.mod": "module a\n"})
    write(project.daemon.env["HOME"], {".config/agentflow/policy.toml": users})

    shown = project.ctl("do", "Tidy", status=1)

    assert "$ make mine" in shown and "go mod download" in shown and "go test" not in shown
    assert shown.count("worker.py") == 2  # The user's own route also reviews.


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1))
def test_any_words_stay_words_in_the_plan(words):
    wish = f"a{words}z"

    text = drafting.single_task(wish, [wish], Policy(), [])

    (spec,) = toml_reading.validated(Plan, "do", tomllib.loads(text)).tasks
    assert spec.prompt == spec.acceptance[0].check == wish
