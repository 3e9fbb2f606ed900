import json

import pytest

from agentflowd.core.model.facts import Outcomes
from tests.support.tools import scratch_tool, system_tool

HEAD = 'const { describe, it, test } = require("node:test");\n'
SUITE = """
describe("group", () => {
  it("passes", () => {});
  it("passes", () => {});
  it("fails", () => { throw new Error("wrong") });
  it.skip("skips", () => {});
  it.todo("later");
});
test("outer", async (t) => { await t.test("inner", () => {}) });
"""
# The option's name depends on the version.
PERMISSION = "$(node --help | grep -Eo -m1 '^  --(experimental-)?permission')"
FILE = "test/a.test.js"
GROUP = f"{FILE}::group > "
COUNTED = Outcomes(
    passed={f"{GROUP}passes", f"{GROUP}passes #2", f"{FILE}::outer", f"{FILE}::outer > inner"},
    failed={f"{GROUP}fails"},
    skipped={f"{GROUP}skips", f"{GROUP}later"},
)


@pytest.fixture(autouse=True)
def package(project):
    system_tool("node")
    scripts = {"test": "NODE_OPTIONS=--no-warnings node --test"}
    project.write({FILE: HEAD + SUITE, "package.json": json.dumps({"scripts": scripts})})


@pytest.mark.sample("spec", "node test")
@pytest.mark.parametrize(
    "command",
    ["node --test", "node --test --test-reporter=spec", f"node {FILE}", "cd test && npm test"],
)
def test_each_outcome_is_read_and_the_run_is_unchanged(project, command):
    assert project.run_unchanged(command).tests == COUNTED


@pytest.mark.thorough
def test_it_is_counted_behind_pnpm(project):
    assert project.run(f"{scratch_tool('pnpm')} test").tests == COUNTED


@pytest.mark.parametrize("options", ["--test-name-pattern=missing", "--test-only"])
def test_a_filter_that_matches_nothing_runs_nothing(project, options):
    project.write({"test/plain.js": "require('assert').ok(true)"})
    ran = project.run(f"node --test {options}")
    assert (ran.status, ran.tests.ran) == (0, set())


@pytest.mark.parametrize(
    ("text", "tests"),
    [
        ("", Outcomes()),
        (HEAD, Outcomes()),
        (f"{HEAD}require('./absent')", Outcomes(broken={FILE})),
        ("require('assert').ok(true)", Outcomes(passed={FILE})),
        ("require('assert').ok(false)", Outcomes(failed={FILE})),
    ],
    ids=["empty", "no test", "broken", "script passes", "script fails"],
)
def test_a_file_that_defines_no_test(project, text, tests):
    project.write({FILE: text})
    assert project.run("node --test").tests == tests


def test_finding_no_file_is_an_empty_run(project):
    assert project.run("mkdir empty; cd empty; node --test").tests == Outcomes()


@pytest.mark.parametrize("options", ["", f"--no-warnings {PERMISSION}"], ids=["plain", "confined"])
def test_another_program_is_left_alone(project, options):
    ran = project.run_unchanged(f"node {options} -e 'console.log(1)'")
    assert ran.tests is None


def test_a_runner_that_a_test_starts_is_not_counted(project):
    start = f'require("child_process").spawnSync("node", ["--test", "{FILE}"], {{ env }})'
    env = "const { NODE_TEST_CONTEXT, ...env } = process.env;"
    project.write({"outer.js": f'{HEAD}{env} test("outer", () => {{ {start} }})'})
    assert project.run("node --test outer.js").tests == Outcomes(passed={"outer.js::outer"})


def test_names_that_are_hard_to_print_stay_apart(project):
    ends = '["\\0", "\\t", "\\n", " ", "x".repeat(2000) + 1, "x".repeat(2000) + 2]'
    project.write({FILE: f'{HEAD}for (const end of {ends}) test("a" + end, () => {{}})'})
    names = project.run("node --test").tests.passed
    assert len(names) == 6
    assert all(name.isprintable() and len(name) <= 1000 for name in names)
