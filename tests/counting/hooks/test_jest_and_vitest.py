import json

import pytest

from agentflowd.core.model.facts import Outcomes
from tests.support.tools import TOOLS, scratch_tool

SUITE = """
    describe("group", () => {
      it("passes", () => {});
      it("fails", () => { expect(1).toBe(2) });
      it.skip("skips", () => {});
      it.todo("later");
      (it.failing || it.fails)("known bug", () => { expect(1).toBe(2) });
    });
    test.each([1, 2])("each", () => {});
"""
FILE = "test/a.test.js"
GROUP = f"{FILE}::group > "
COUNTED = Outcomes(
    passed={f"{GROUP}passes", f"{FILE}::each", f"{FILE}::each #2"},
    failed={f"{GROUP}fails"},
    skipped={f"{GROUP}skips", f"{GROUP}later", f"{GROUP}known bug"},
)
OPTIONS = {"jest": "--no-cache", "vitest": "--run --globals --allowOnly"}


@pytest.fixture(params=OPTIONS)
def runner(request, project):
    scratch_tool(request.param)
    project.env["PATH"] += f":{TOOLS}/runners/node_modules/.bin"
    command = f"{request.param} {OPTIONS[request.param]}"
    scripts = {"test": f"NODE_OPTIONS=--no-warnings {command}"}
    project.write({FILE: SUITE, "package.json": json.dumps({"scripts": scripts})})
    return command


def test_each_outcome_is_read_and_the_run_is_unchanged(project, runner):
    assert project.run_unchanged(runner).tests == COUNTED


@pytest.mark.thorough
def test_several_files_are_counted_behind_npm(project, runner):
    project.write({"b.test.js": "require('./absent')", "c.test.js": "it('c', () => {})"})
    more = {"passed": COUNTED.passed | {"c.test.js::c"}, "broken": {"b.test.js"}}
    assert project.run("npm test -- --maxWorkers=2").tests == COUNTED.model_copy(update=more)


@pytest.mark.thorough
@pytest.mark.parametrize("arguments", ["-t missing", "missing --passWithNoTests", "missing"])
def test_finding_nothing_runs_nothing(project, runner, arguments):
    assert project.run_unchanged(f"{runner} {arguments}").tests.ran == set()


@pytest.mark.thorough
def test_not_looking_is_not_counted(project, runner):
    listing = "jest --listTests" if "jest" in runner else "vitest list --globals"
    ran = project.run_unchanged(f"{runner} --version && {listing}")
    assert (ran.status, ran.tests) == (0, None)


@pytest.mark.thorough
def test_what_only_leaves_out_is_skipped(project, runner):
    project.write({FILE: "it.only('a', () => {}); it('b', () => {})"})
    assert project.run(runner).tests == Outcomes(passed={f"{FILE}::a"}, skipped={f"{FILE}::b"})
