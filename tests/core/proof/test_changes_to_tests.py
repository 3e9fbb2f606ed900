"""Which changes are changes to tests."""

import pytest

from agentflowd.core.model.facts import Change
from agentflowd.core.proof import changes_to_tests
from tests.simulation import by_hand
from tests.support.daemon import task

FILES = {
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
def test_with_no_reviewer_an_unnamed_change_to_tests_goes_to_the_owner(
    project, work, writes, asked
):
    project.repo.commit(FILES)

    project.run(task("a", work, check="sh check.sh", writes=writes), verify="sh check.sh")

    assert project.reasons() == ["tests-changed"] * asked
    if asked:
        project.post("answer", id="R1", text="approve")
    assert project.wait()["state"] == "GOAL_COMPLETE"


@pytest.mark.parametrize(
    ("path", "kind", "verify", "is_unnamed"),
    [
        ("scripts/check", "modified", "./scripts/check --all", True),
        ("ci.sh", "modified", "sh ci.sh", True),
        ("GNUmakefile", "added", "make test", True),
        ("pytest.py", "added", "python -m pytest", True),
        ("unittest/__main__.py", "added", "python -m unittest", True),
        ("pkg/a_test.go", "modified", "go test ./...", True),
        ("src/a.spec.ts", "deleted", "npm test", True),
        ("pkg/a_test.go", "added", "go test ./...", False),
        ("cli.py", "modified", "python cli.py --help | grep -q usage", False),
        ("cli.py", "modified", 'test "$(python cli.py)" = 5', False),
        ("gate.py", "modified", 'python "gate.py" || exit 1', True),
        ("cli.py", "modified", "python cli.py --bad 2>&1 | grep -q usage", False),
        ("gate.py", "modified", "uv run gate.py", True),
        ("gate", "modified", "CI=1 ./gate", True),
        ("ci/gate.sh", "modified", "(cd ci && sh gate.sh)", True),
        ("ci/Makefile", "modified", "make -s -C ci", True),
        ("tools/gate.py", "modified", "python -m tools.gate", True),
        ("tools/gate/__main__.py", "modified", "python -m tools.gate", True),
        ("app/fixtures/sum.txt", "modified", "pytest", True),
        ("app/fixtures.py", "modified", "pytest", False),
        ("src/snapshots/sum.snap", "modified", "cargo test", True),
    ],
)
def test_a_wide_glob_does_not_name_a_test(path, kind, verify, is_unnamed):
    run = by_hand.ByHand(by_hand.task("a", writes=["**"]), verify=verify)

    found = changes_to_tests.unnamed(run.root, run["a"], [Change(path=path, kind=kind)], ())

    assert found == (path,) * is_unnamed


@pytest.mark.parametrize("script", ["tools/own.sh", "tools/goal.sh"])
@pytest.mark.parametrize("kind", ["modified", "added"])
def test_a_wide_glob_does_not_name_the_script_of_a_row(script, kind):
    work = by_hand.task("a", writes=["tools"], acceptance=[by_hand.row(check="sh tools/own.sh")])
    run = by_hand.ByHand(work, acceptance=[by_hand.row("G1", "sh tools/goal.sh")])

    found = changes_to_tests.unnamed(run.root, run["a"], [Change(path=script, kind=kind)], ())

    assert found == (script,) * (kind == "modified")


@pytest.mark.parametrize(
    ("path", "template", "differ"),
    [
        ("setup.cfg", "[tool:pytest]\naddopts = -k %s\n", True),
        ("setup.cfg", "[metadata]\nname = %s\n[tool:pytest]\naddopts = -q\n", False),
        ("package.json", '{"scripts": {"test": "npm run unit", "unit": "%s"}}', True),
        ("package.json", '{"scripts": {"check": "%s"}}', True),
        ("package.json", '{"scripts": {"test": "jest", "start": "%s"}}', False),
    ],
)
def test_only_the_test_settings_of_a_manifest_count(path, template, differ):
    before, after = (
        changes_to_tests.settings_in(path, (template % word).encode()) for word in "ab"
    )

    assert changes_to_tests.is_manifest(Change(path=path, kind="modified"))
    assert (before != after) is differ


@pytest.mark.parametrize(
    ("path", "content", "differ"),
    [
        ("src/pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k nothing'", True),
        ("src/pyproject.toml", "[project]\nname = 'part'", False),
        ("setup.cfg", "[tool:pytest]\naddopts = -k nothing", True),
        ("setup.cfg", "[metadata]\nname = part", False),
        ("web/package.json", '{"scripts": {"test": "true"}}', True),
        ("web/package.json", '{"name": "part"}', False),
    ],
)
def test_a_new_manifest_counts_if_it_has_test_settings(path, content, differ):
    before, after = (changes_to_tests.settings_in(path, each) for each in (None, content.encode()))

    assert (before != after) is differ


def test_rust_s_test_modules_are_put_on_the_old_source():
    def source(body, test):
        return f"fn a() {{ {body} }}\n#[cfg(test)]\nmod tests {{\n    {test}\n}}\n".encode()

    grafted = changes_to_tests.with_tests_of(source("old", "one"), source("new", "two"))

    assert grafted.split() == source("old", "two").split()
    assert changes_to_tests.with_tests_of(source("old", "one"), source("new", "one")) is None


@pytest.mark.parametrize(("edit", "asked"), [("s/five/six/", True), ("/five/a six", False)])
def test_a_wide_glob_does_not_name_rust_s_test_modules(project, edit, asked):
    project.repo.commit({"src/lib.rs": "old\n#[cfg(test)]\nmod tests {\n    five\n}\n"})
    work = f"sed -i -e s/old/new/ -e '{edit}' src/lib.rs"

    status = project.run(task("a", work, check="grep -q new src/lib.rs", writes=["src"]))

    assert project.reasons() == ["tests-changed"] * asked
    assert asked or status["proof"] == {"proven": 1}


def test_a_new_rust_file_that_only_tests_use_is_taken_whole():
    lib, mock = b"#[cfg(test)]\nmod mock;\n", b"pub fn six() {}\n"

    grafts = changes_to_tests.grafts({"src/lib.rs": (b"", lib), "src/mock/mod.rs": (None, mock)})

    assert (grafts["src/lib.rs"].split(), grafts["src/mock/mod.rs"]) == (lib.split(), mock)
