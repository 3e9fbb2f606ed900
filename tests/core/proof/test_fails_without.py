"""Work lands unreviewed only if a check fails without it, and it costs no test."""

import shlex

import pytest

from tests.core.proof import languages
from tests.support.daemon import SYSTEM_PATH, task

ZERO, SKIPPED_ZERO = ("zero", "add(2, 0)", 2, False), ("zero", "add(2, 0)", 2, True)
ADDS, VACUOUS = ("adds", "add(2, 3)", 5, False), ("adds", "2 + 3", 5, False)
READS_HANDOFF = 'signal review < "$HANDOFF"'


def put(files):
    return "\n".join(f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())


@pytest.fixture(params=languages.ALL)
def language(request):
    return request.param()


@pytest.fixture
def deliver(project, language):
    def deliver(files, check=language.check, **keys):
        project.repo.commit(language.others | language.files("-", ZERO))
        limits, sandbox = {"same_approach_failures": 1}, {"writable": language.writable}
        project.policy(reviewer=True, limits=limits, sandbox=sandbox)
        work = task("a", put(files), check=check, review_script=READS_HANDOFF, writes=[*files])
        plan = project.plan(work, **keys).read_text()
        project.post("approve", plan=plan, path=f"{language.path}:{SYSTEM_PATH}")
        project.post("start")
        return project.wait()

    return deliver


def cost(status):
    return status["budget"]["launches"], status["reviews"]["launches"]


def rows(project):
    return project.get("acceptance").json()["rows"]


@pytest.mark.sample("unittest")
def test_a_fix_with_a_failing_test_is_proven_by_one_launch(project, language, deliver):
    status = deliver(language.files("+", ZERO, ADDS))

    assert (status["state"], cost(status)) == ("GOAL_COMPLETE", (1, 0))
    [row] = rows(project)
    assert (row["proof"], row["evidence"]["tests"]["passed"]) == ("proven", 2)
    [mended] = row["without_the_work"]["tests"]
    assert "adds" in mended and "adds" in row["without_the_work"]["output"]


@pytest.mark.sample("unittest")
def test_a_test_that_passes_without_the_work_proves_nothing(project, language, deliver):
    status = deliver(language.files("- 0 -", ZERO, VACUOUS))

    assert (status["state"], cost(status)) == ("GOAL_COMPLETE", (1, 1))
    assert (status["tasks"][0]["proof"], rows(project)[0]["proof"]) == ("reviewed", "still passing")
    assert "No check fails without the work" in project.signalled("review")


@pytest.mark.sample("unittest")
@pytest.mark.parametrize("rest", [(SKIPPED_ZERO,), ()], ids=["skipped", "gone"])
def test_a_lost_test_is_named_to_a_reviewer_though_writes_has_its_file(
    project, language, deliver, rest
):
    status = deliver(language.files("+", *rest, ADDS))

    assert (status["state"], cost(status)) == ("GOAL_COMPLETE", (1, 1))
    [told] = [line for line in project.signalled("review").splitlines() if "no longer" in line]
    assert "1 test no longer runs" in told and "zero" in told


@pytest.mark.sample("unittest")
def test_a_check_that_runs_no_test_has_not_passed(project, language, deliver):
    status = deliver(language.files("+", ZERO, ADDS), check=language.no_match)

    [request] = status["requests"]
    assert request["reason"] == "same-approach-limit"
    assert "ran no test" in request["message"] or "skipped every test" in request["message"]


@pytest.mark.sample("unittest")
def test_a_test_that_only_verify_loses_is_found_too(project, language, deliver):
    files = language.files("+", SKIPPED_ZERO, ADDS)

    status = deliver(files, check=f"grep -q 'a + b' {language.source[0]}", verify=language.check)

    assert (status["state"], cost(status)) == ("GOAL_COMPLETE", (1, 1))
    assert "1 test no longer runs" in project.signalled("review")


def suite(names, *tests):
    head = f"import unittest\nfrom calc import {names}\nclass Calc(unittest.TestCase):\n"
    return head + "".join(f"    {test}\n" for test in tests)


CALC = "def add(a, b): return a - b\n"
STUB, MUL = CALC + "mul = None\n", CALC + "def mul(a, b): return a * b\n"
OLD, NEW = "def test_zero(_): assert add(2, 0) == 2", "def test_mul(_): assert mul(2, 3) == 6"
MORE, LATER = "def test_one(_): assert mul(2, 1) == 2", "@unittest.skip('later')"
CHANGES = {
    "new but skipped": (("add", OLD), STUB, ("add, mul", OLD, LATER, NEW), "test_mul (new, and"),
    "given and dropped": (("add, mul", OLD, NEW), STUB, ("add, mul", OLD), "test_mul"),
    "given and never loaded": (("mul, div", NEW), MUL, ("mul", NEW), "test_calc.py"),
    "given and added to": (("mul", NEW), MUL, ("mul", NEW, MORE), None),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.sample("new but", "dropped", "added to")
def test_a_file_that_does_not_load_on_the_base_hides_no_test(project, change):
    before, source, after, lost = CHANGES[change]
    project.repo.commit({"calc.py": CALC, "test_calc.py": suite(*before)})
    files = {"calc.py": source, "test_calc.py": suite(*after)}

    status = project.run(task("a", put(files), check="python3 -m unittest", writes=[*files]))

    assert project.reasons() == ["tests-changed"] * bool(lost)
    assert lost in status["requests"][0]["message"] if lost else status["proof"] == {"proven": 1}


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "named anew in each run"])
def test_the_base_runs_again_only_for_a_test_that_was_seen_once(project, tmp_path, is_dropped):
    (log := tmp_path / "log").mkdir()
    test = OLD if is_dropped else "vars()[f'test_{__import__(\"uuid\").uuid4()}'] = lambda _: None"
    project.repo.commit({"calc.py": CALC, "test_calc.py": suite("add", test)})
    project.policy(sandbox={"writable": [str(log)]})
    check = f"cat calc.py test_calc.py | cksum >> {log}/runs; python3 -m unittest"
    first = {"calc.py": MUL, "test_calc.py": suite("add, mul", test, NEW)}
    rest, divides = [test][is_dropped:], "def test_div(_): assert div(6, 3) == 2"
    second = {
        "calc.py": MUL + "def div(a, b): return a / b\n",
        "test_calc.py": suite("add, mul, div", *rest, NEW, divides),
    }

    project.run(
        task("a", put(first), check=check, writes=[*first]),
        task("b", put(second), check=check, writes=[*second], needs=["a"]),
    )

    assert project.reasons() == ["tests-changed"] * is_dropped
    runs = (log / "runs").read_text().splitlines()
    assert (len(runs) == len(set(runs))) == is_dropped


@pytest.mark.thorough
@pytest.mark.parametrize("language", [languages.cargo], indirect=True)
@pytest.mark.parametrize(("call", "reviews"), [("super::six()", 0), ("2 * 3", 1)])
def test_a_new_rust_module_is_proven_by_its_own_tests(language, deliver, call, reviews):
    tests = f"#[cfg(test)]\nmod tests {{\n    #[test] fn is_six() {{ assert_eq!({call}, 6) }}\n}}\n"
    lib = "pub mod six;\npub mod untested;\n" + language.files("-", ZERO)["src/lib.rs"]
    files = {"src/six.rs": "pub fn six() -> i32 { 6 }\n" + tests, "src/untested.rs": "\n"}

    status = deliver(files | {"src/lib.rs": lib})

    assert (status["state"], cost(status)) == ("GOAL_COMPLETE", (1, reviews))
