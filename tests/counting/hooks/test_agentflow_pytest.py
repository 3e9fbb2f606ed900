import pytest

from agentflowd.core.model.facts import Outcomes

SUITE = """
    import pytest

    @pytest.fixture
    def untidy():
        yield
        raise OSError

    def test_passes(): pass
    def test_fails(): assert 1 == 2
    def test_fails_afterwards(untidy): pass
    def test_skips(): pytest.skip()
    @pytest.mark.xfail
    def test_known_bug(): assert False
    @pytest.mark.parametrize("value", [__file__, repr(object())])
    def test_each(value): pass
"""
FILE = "sub/test_a.py"
COUNTED = Outcomes(
    passed={
        f"{FILE}::test_passes",
        f"{FILE}::test_each[{FILE}]",
        f"{FILE}::test_each[<object object at 0x…>]",
    },
    failed={f"{FILE}::test_fails", f"{FILE}::test_fails_afterwards"},
    skipped={f"{FILE}::test_skips", f"{FILE}::test_known_bug"},
)


def test_each_outcome_is_read_and_the_run_is_unchanged(project):
    project.write({FILE: SUITE.replace("repr(object())", "'<object object at 0x7f0123456789>'")})
    assert project.run_unchanged("pytest").tests == COUNTED


@pytest.mark.parametrize(
    "command",
    [
        "cd sub && python -m pytest -q",
        "PYTHONPATH=sub pytest",
        "make test",
        "pytest --junitxml=report.xml",
        'python -c \'import pytest; pytest.main(["-k", "each"]); pytest.main([])\'',
    ],
)
def test_names_are_the_same_however_it_is_started(project, command):
    project.write({FILE: SUITE, "Makefile": "test:\n\tpytest sub\n"})
    assert project.run(command).tests == COUNTED


def test_the_workers_of_xdist_are_counted_once(project):
    project.write({FILE: SUITE.replace("repr(object())", "'<object object at 0x7f0123456789>'")})
    project.write({"test_b.py": "import absent"})
    tests = project.run("pytest -p xdist -n 2").tests
    assert tests == COUNTED.model_copy(update={"broken": {"test_b.py"}})


@pytest.mark.parametrize("file", ["test_b.py", "conftest.py"])
def test_a_file_that_does_not_load_is_broken(project, file):
    project.write({file: "import absent"})
    assert project.run_unchanged("pytest").tests == Outcomes(broken={file})


@pytest.mark.parametrize(
    ("arguments", "tests"),
    [
        ("-k missing", Outcomes()),
        ("test_missing.py", Outcomes()),
        ("--version", None),
        ("--collect-only", None),
        ("--fixtures", None),
    ],
)
def test_finding_nothing_differs_from_not_looking(project, arguments, tests):
    project.write({FILE: SUITE})
    assert project.run(f"pytest {arguments}").tests == tests


@pytest.mark.parametrize("leave", ["os._exit(0)", "pytest.exit('', returncode=0)"])
def test_leaving_early_passes_no_further_test(project, leave):
    tests = f"def test_a(): pass\ndef test_b(): {leave}\ndef test_c(): pass"
    project.write({"test_x.py": f"import os, pytest\n{tests}"})
    ran = project.run("pytest")
    assert ran.status == 0
    assert ran.tests == Outcomes(
        passed={"test_x.py::test_a"}, failed={"test_x.py::test_b"}, skipped={"test_x.py::test_c"}
    )


def test_a_runner_that_a_test_starts_is_not_counted(project):
    outer = """
        def test_outer(pytester):
            pytester.makepyfile("def test_inner(): assert False")
            pytester.runpytest_inprocess().assert_outcomes(failed=1)
            pytester.runpytest_subprocess().assert_outcomes(failed=1)
    """
    project.write({"test_x.py": outer})
    assert project.run("pytest -p pytester").tests == Outcomes(passed={"test_x.py::test_outer"})


def test_the_projects_own_path_and_sitecustomize_still_work(project):
    project.write({"site/sitecustomize.py": "print('customized')"})
    project.env["PYTHONPATH"] = str(project.top / "site")
    ran = project.run_unchanged("python -c 'import sys, sitecustomize as s; print(sys.path, s)'")
    assert ran.output.startswith("customized")
    assert ran.tests is None
