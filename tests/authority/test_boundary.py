"""Work stays within its boundary, and cannot rewrite its judge."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core import boundary, globs
from agentflowd.core.facts import Change
from agentflowd.core.policy import Route
from agentflowd.core.routes import route_faults
from tests.proof import driver
from tests.support.daemon import task

ANYWHERE = {"writes": ["**"], "check": "true"}


@pytest.mark.parametrize(
    ("glob", "path", "covered"),
    [
        ("src", "src/a/b.py", True),
        ("./src/", "src/a.py", True),
        ("src", "src2/a.py", False),
        ("src", "lib/src/a.py", False),
        ("*.py", "a.py", True),
        ("*.py", "src/a.py", False),
        ("**/*.py", "a.py", True),
        ("src/**/t?.py", "src/a/b/t1.py", True),
        ("app/[id].tsx", "app/[id].tsx", True),
        ("app/[id].tsx", "app/i.tsx", False),
        (".", "any/line\nbreak", True),
    ],
)
def test_globs_are_anchored_at_the_top_and_a_folder_covers_its_contents(glob, path, covered):
    assert globs.covers([globs.normalise(glob)], path) is covered


def joined(*names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)


GLOBS = joined("a", "ab", "b", "*", "a*", "*b", "?", "**")


@given(GLOBS, GLOBS, st.lists(joined("a", "ab", "b", "bb"), min_size=20))
def test_globs_that_share_a_path_are_always_found_to_overlap(ours, theirs, paths):
    shared = [path for path in paths if globs.covers([ours], path) and globs.covers([theirs], path)]

    assert globs.may_overlap([ours], [theirs]) or not shared


def test_globs_that_cannot_meet_do_not_overlap():
    assert not globs.may_overlap(["src/*.py", "docs/a*"], ["src/*.md", "docs/b*", "src2"])


@pytest.mark.parametrize(
    ("path", "writes", "lands"),
    [
        (".agentflow/skills.toml", ["**"], False),
        (".agentflow/skills.toml", [".agentflow"], False),
        (".github/workflows/ci.yml", ["**"], False),
        (".github/workflows/ci.yml", [".github/workflows/ci.yml"], True),
    ],
)
@pytest.mark.sample("writes0", "writes3")
def test_the_policy_is_never_changed_nor_workflows_unless_named(project, path, writes, lands):
    project.policy(limits={"same_approach_failures": 1})
    (project.repo.path / ".git/info/exclude").write_text("/.agentflow/policy.toml\n")

    project.run(
        task("a", f"mkdir -p $(dirname {path}); echo > {path}", check="true", writes=writes)
    )

    assert (path in project.staged()) is lands
    assert project.reasons() == ([] if lands else ["same-approach-limit"])


JUDGES = {
    "tests/test_a.py": "assert False\n",
    "check.sh": "exit 0\n",
    "pyproject.toml": "[project]\n",
}


@pytest.mark.parametrize(
    ("work", "writes", "asked"),
    [
        ("echo pass > tests/test_a.py", ["**"], True),
        ("rm tests/test_a.py", ["**/*.py"], True),
        ("echo > conftest.py", ["**"], True),
        ("echo true > check.sh", ["**"], True),
        ("printf '[tool.pytest]\\nx = 1' >> pyproject.toml", ["**"], True),
        ("echo 'name = \"x\"' >> pyproject.toml", ["**"], False),
        ("echo pass > tests/test_new.py", ["**"], False),
        ("echo pass > tests/test_a.py", ["tests"], False),
    ],
)
@pytest.mark.sample("rm tests", "test_new", "pytest")
def test_changing_tests_that_writes_does_not_name_is_put_to_the_owner(project, work, writes, asked):
    project.repo.commit(JUDGES)

    project.run(task("a", work, check="sh check.sh", writes=writes))

    assert project.reasons() == ["tests-changed"] * asked
    if asked:
        project.post("answer", id="R1", text="approve")
    assert project.wait()["state"] == "GOAL_COMPLETE"


@pytest.mark.parametrize(
    ("path", "kind", "check", "judges"),
    [
        ("scripts/check", "modified", "./scripts/check --all", True),
        ("ci.sh", "modified", "sh ci.sh", True),
        ("justfile", "modified", "just test", True),
        ("GNUmakefile", "added", "make test", True),
        ("pytest.py", "added", "python -m pytest", True),
        ("unittest/__main__.py", "added", "python -m unittest", True),
        ("justfile", "modified", "make test", False),
        ("Makefile", "added", "make test", False),
        ("check.sh", "added", "sh check.sh", False),
        ("social.py", "modified", "python social.py", False),
    ],
)
def test_what_any_tasks_check_runs_is_a_judge(path, kind, check, judges):
    later = driver.task("b", needs=["a"], acceptance=[driver.row(check=check)])
    run = driver.Driver(driver.task("a", writes=["**"]), later)

    found = boundary.judge_changes(run.root, run["a"], [Change(path=path, kind=kind)], ())

    assert found == (path,) * judges


@pytest.mark.parametrize(
    ("path", "template", "judges"),
    [
        ("setup.cfg", "[tool:pytest]\naddopts = -k %s\n", True),
        ("setup.cfg", "[metadata]\nname = %s\n[tool:pytest]\naddopts = -q\n", False),
        ("package.json", '{"scripts": {"test": "npm run unit", "unit": "%s"}}', True),
        ("package.json", '{"scripts": {"check": "%s"}}', True),
        ("package.json", '{"scripts": {"test": "jest", "start": "%s"}}', False),
    ],
)
def test_only_the_test_settings_of_a_manifest_are_a_judge(path, template, judges):
    before, after = (boundary.test_settings(path, (template % word).encode()) for word in "ab")

    assert boundary.is_manifest(Change(path=path, kind="modified"))
    assert (before != after) is judges


@pytest.mark.parametrize(
    ("path", "content", "judges"),
    [
        ("src/pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k nothing'", True),
        ("src/pyproject.toml", "[project]\nname = 'part'", False),
        ("setup.cfg", "[tool:pytest]\naddopts = -k nothing", True),
        ("setup.cfg", "[metadata]\nname = part", False),
        ("web/package.json", '{"scripts": {"test": "true"}}', True),
        ("web/package.json", '{"name": "part"}', False),
    ],
)
def test_a_new_manifest_is_a_judge_if_it_has_test_settings(path, content, judges):
    before, after = (boundary.test_settings(path, each) for each in (None, content.encode()))

    assert boundary.is_manifest(Change(path=path, kind="added"))
    assert (before != after) is judges


def test_with_a_review_route_such_a_change_is_reviewed(project):
    project.repo.commit(JUDGES)
    project.policy(reviewer=True, limits={"launch_multiplier": 3})
    review = 'signal $AXIS < "$HANDOFF"'

    status = project.run(task("a", "rm tests/test_a.py", review_script=review, **ANYWHERE))

    assert (status["state"], status["budget"]["launches"]) == ("GOAL_COMPLETE", 3)
    assert "weakened: tests/test_a.py" in project.signalled("standards")


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        (("make", "review"), True),
        (("/usr/bin/npm", "run", "review"), True),
        (("sh", "-c", "cd tools && just review"), True),
        (("python3", "tools/make.py"), False),
        (("sh", "-c", "./review.sh --ask 'make sure'"), False),
    ],
)
def test_a_reviewer_is_never_started_by_a_launcher_that_reads_the_worktree(command, refused):
    route = Route(provider="command", command=command)

    assert bool(list(route_faults("review", route))) is refused
    assert not list(route_faults("coding", route.model_copy(update={"roles": ("coding",)})))
