"""What becomes of work that its checks do not prove."""

import json

import pytest

from agentflowd.core.model import CommandRun
from agentflowd.core.model.facts import Outcomes
from agentflowd.core.proof import fails_without
from agentflowd.core.proof.check_runs import Trial
from tests.simulation import by_hand
from tests.support.daemon import task
from tests.support.tools import system_tool

GATE = "raise SystemExit('+' not in open('calc.txt').read())\n"
SCRIPTS = {
    "python3 validate.py": {"validate.py": GATE},
    "make check": {"tools/gate": GATE, "Makefile": "check:\n\tpython3 tools/gate\n"},
    "make -C ci": {"ci/gate": GATE, "ci/Makefile": "all:\n\tcd .. && python3 ci/gate\n"},
    "npm run gate": {"gate": GATE, "package.json": '{"scripts": {"gate": "python3 gate"}}'},
    "python3 -m tools.gate": {"tools/gate.py": GATE},
    "python3 main.py": {"helper.py": GATE, "main.py": "import helper\n"},
}
OBJECTS = "answer " + repr(json.dumps({"verdict": "changes-requested", "findings": ["No fix"]}))


@pytest.mark.parametrize("check", SCRIPTS)
@pytest.mark.sample("make check")
def test_an_emptied_script_never_lands_unseen(project, check):
    program, script = system_tool(check.split()[0]), next(iter(SCRIPTS[check]))
    project.repo.commit({"calc.txt": "a - b\n"} | SCRIPTS[check])
    project.policy(reviewer=True)
    work = task("a", f"echo '# ' $ATTEMPT > {script}", check=check, review_script=OBJECTS)
    plan = project.plan(work | {"writes": None}).read_text()
    path = f"{project.daemon.env['PATH']}:{program.rpartition('/')[0]}"

    project.post("approve", plan=plan, path=path)
    project.post("start")

    assert project.wait()["reviews"]["launches"] == 2
    assert project.staged(script) == GATE.strip()


def test_a_script_that_the_check_runs_is_a_test_even_where_writes_names_it(project):
    project.repo.commit({"calc.txt": "a - b\n", "validate.py": GATE})
    writes = ["calc.txt", "validate.py"]

    status = project.run(task("a", ": > validate.py", check="python3 validate.py", writes=writes))

    assert status["proof"] == {"still passing": 1}


def test_no_check_sees_a_build_of_other_sources(project):
    project.repo.commit({"calc.txt": "good\n", ".gitignore": "build\n"})
    project.policy(setup="mkdir -p build && cp calc.txt build", verify="grep -q good build/*")
    breaks = task("a", "echo bad > calc.txt", check="grep -q bad calc.txt", writes=["calc.txt"])

    status = project.run(breaks)

    assert (status["state"], project.staged("calc.txt")) == ("USER_ACTION_REQUIRED", "good")


def test_setup_runs_again_when_an_empty_file_that_it_packed_is_filled(project):
    project.repo.commit({"src/calc.txt": "", ".gitignore": "built.tar\n"})
    project.policy(setup="tar cf built.tar src")
    check = "tar xOf built.tar | grep -q good"

    status = project.run(task("a", "echo good > src/calc.txt", check=check, writes=["src"]))

    assert status["proof"] == {"proven": 1}


def test_with_no_reviewer_approval_says_so_and_every_view_marks_the_work(project):
    marked = "not proven, not reviewed"

    shown = project.ctl("run", project.plan(task("a", check="true")), "--yes")

    assert "No route can review" in shown
    views = (("status",), ("audit",), ("report",))
    assert all(marked in project.ctl(*view) for view in views)
    assert "still passing" in project.ctl("acceptance", "show")
    assert marked in project.repo.git("log", "-1", "agentflow/goal")


def test_a_flake_is_named_by_its_test(project):
    ran = project.signals / "ran"
    suite = (
        "import os, unittest\nclass Suite(unittest.TestCase):\n"
        "    def test_steady(self): open('a.txt').close()\n"
        f"    def test_moody(self): os.path.isfile('a.txt') and not os.path.isdir('{ran}')"
        f" and self.fail(os.mkdir('{ran}'))\n"
    )
    project.repo.commit({"test_it.py": suite})

    status = project.run(task("a", check="python3 -m unittest"))

    report = project.ctl("report").partition("Flaky checks")[2]
    assert status["tasks"][0]["proof"] == "proven"
    assert "moody" in report and "steady" not in report


def test_plan_check_says_which_tasks_will_be_reviewed_and_how_to_avoid_it(project):
    project.policy(reviewer=True)
    plan = project.plan(
        task("a"),
        task("b", writes=None, needs=["a"]),
        task("c", check="true"),
        task("d", writes=["tests"]),
        task("e", check="sh e.txt"),
    )

    said = [line for line in project.ctl("plan", "check", plan).splitlines() if "Review:" in line]

    assert said == [
        "Review: b will be reviewed. To avoid that, name its files and its tests in `writes`.",
        "Review: c will be reviewed. To avoid that, let it write a test, since its checks pass on "
        "the base.",
        "Review: d will be reviewed. To avoid that, merge it with the task whose code makes its "
        "tests pass.",
        "Review: e will be reviewed. To avoid that, give it a check other than the script that it "
        "writes.",
    ]


def test_a_demanded_review_is_one_pass_that_the_cap_does_not_count():
    run = by_hand.ByHand(by_hand.task("a"), policy={"limits": {"launch_multiplier": 1}})
    run.runs_without["check a"] = CommandRun(status=0)

    run.finish("a")
    run.finish("a", "specification")

    assert run.phase == "GOAL_COMPLETE"
    assert (run.root.spent, run.root.cap, run.root.reviews_spent) == (1, 1, 1)


def outcomes(**names):
    return Outcomes(**{kind: frozenset(each.split()) for kind, each in names.items()})


@pytest.mark.parametrize(
    ("without", "finding"),
    [
        (CommandRun(status=1, tests=outcomes(failed="new")), "fails"),
        (CommandRun(status=2, tests=outcomes(broken="file")), "fails"),
        (CommandRun(status=1, tests=outcomes(failed="since-deleted")), "other-tests"),
        (CommandRun(status=5, tests=outcomes()), "no-test"),
        (CommandRun(status=127), "no-verdict"),
        (CommandRun(ending="timed-out"), "no-verdict"),
        (CommandRun(ending="not-started"), "no-verdict"),
        (CommandRun(ending="setup-failed", status=1), "no-verdict"),
    ],
)
def test_only_a_real_failure_without_the_work_proves(without, finding):
    run = by_hand.ByHand(by_hand.task("a"))
    run.runs["check a"] = CommandRun(status=0, tests=outcomes(passed="new"))
    run.runs_without["check a"] = without

    run.finish("a")

    assert run.root.contrasts["a/A1"].finding == finding
    assert (run.phase == "GOAL_COMPLETE") is (finding == "fails")


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        (outcomes(passed="t"), outcomes(passed="t[1] t[2]"), []),
        (outcomes(passed="t[1] t[2]"), outcomes(passed="t[1]"), ["t[2]"]),
        (outcomes(passed="t"), outcomes(passed="u", skipped="t[1]"), ["t"]),
        (outcomes(failed="t"), outcomes(passed="u", failed="t"), []),
        (outcomes(passed="t"), outcomes(failed="t"), ["t (it fails, yet the command passes)"]),
    ],
)
def test_which_tests_count_as_lost(before, now, lost):
    trial = Trial("check", (CommandRun(status=0, tests=now),))

    assert fails_without.lost_tests([before], [trial]) == set(lost)


def test_with_no_reviewer_a_lost_test_is_put_to_the_owner():
    run = by_hand.ByHand(by_hand.task("a"), policy={"routes": {"coding": by_hand.ROUTE}})
    run.runs["check a"] = CommandRun(status=0, tests=outcomes(passed="new"))
    before = outcomes(passed="test_one test_two", failed="new")
    run.runs_without["check a"] = CommandRun(status=1, tests=before)

    run.finish("a")

    assert "2 tests no longer run: test_one, test_two" in run.request.message
