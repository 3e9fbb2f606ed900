import pytest

from agentflowd.core.model.facts import Outcomes
from tests.support.tools import scratch_tool

SUITE = """
    import unittest

    class A(unittest.TestCase):
        def test_passes(self): pass
        def test_fails(self): self.assertEqual(1, 2)
        def test_raises(self): raise OSError
        @unittest.skip("later")
        def test_skips(self): pass
        @unittest.expectedFailure
        def test_known_bug(self): self.fail()
        def test_one_part_fails(self):
            for n in (0, 1):
                with self.subTest(n): self.assertTrue(n)
        def test_one_part_skips(self):
            for n in (1, 0):
                with self.subTest(n): n or self.skipTest("zero")

    class B(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError
        def test_never_set_up(self): pass

    if __name__ == "__main__":
        unittest.main()
"""
FILE = "tests/test_a.py"
A = f"{FILE}::A::test_"
COUNTED = Outcomes(
    passed={f"{A}passes", f"{A}one_part_skips"},
    failed={f"{A}fails", f"{A}raises", f"{A}one_part_fails", f"{FILE}::B::test_never_set_up"},
    skipped={f"{A}skips", f"{A}known_bug"},
)
OWN_RUNNER = "import unittest as u; u.TextTestRunner().run(u.TestLoader().discover('tests'))"


def one_class(*methods):
    head = "import os, subprocess, sys, unittest\nclass A(unittest.TestCase):"
    return "\n    ".join([head, *methods])


@pytest.mark.parametrize(
    "command",
    [
        "python -m unittest discover -s tests",
        "python -m unittest -v tests.test_a",
        "cd tests && PYTHONPATH=. python3 -m unittest -b",
        f"python {FILE}",
        f'python -c "{OWN_RUNNER}"',
        "make test",
    ],
)
def test_each_outcome_is_read_and_the_run_is_unchanged(project, command):
    project.write({FILE: SUITE, "Makefile": f"test:\n\tpython -m unittest {FILE}\n"})
    assert project.run_unchanged(command).tests == COUNTED


@pytest.mark.parametrize("text", ["import absent", "def (", "raise OSError"])
@pytest.mark.parametrize("arguments", ["discover -s tests", "tests.test_a"])
def test_a_file_that_does_not_load_is_broken(project, text, arguments):
    project.write({FILE: text})
    ran = project.run_unchanged(f"python -m unittest {arguments}")
    assert ran.tests == Outcomes(broken={FILE})


@pytest.mark.parametrize(
    ("arguments", "tests"),
    [
        ("-m unittest", Outcomes()),
        ("-m unittest -k missing tests.test_a", Outcomes()),
        ("-m unittest tests.test_missing", Outcomes()),
        ("-m unittest tests.test_a.A.test_missing", Outcomes()),
        ("-m unittest --help", None),
        ("-c 'import unittest.mock'", None),
    ],
)
def test_finding_nothing_differs_from_not_looking(project, arguments, tests):
    project.write({FILE: SUITE})
    assert project.run_unchanged(f"python {arguments}").tests == tests


def test_leaving_early_passes_no_further_test(project):
    methods = ("def test_a(_): pass", "def test_b(_): os._exit(0)", "def test_c(_): pass")
    project.write({FILE: one_class(*methods)})
    ran = project.run("python -m unittest tests.test_a")
    assert ran.status == 0
    assert ran.tests == Outcomes(passed={f"{A}a"}, failed={f"{A}b"}, skipped={f"{A}c"})


def test_a_runner_that_a_test_starts_is_not_counted(project):
    outer = "def test_outer(_): subprocess.run([sys.executable, 'inner.py'])"
    project.write({FILE: one_class(outer), "inner.py": SUITE})
    assert project.run("python -m unittest tests.test_a").tests == Outcomes(passed={f"{A}outer"})


def test_pytest_gives_the_same_name_and_counts_it_once(project):
    project.write({FILE: one_class("def test_a(_): pass")})
    assert project.run("pytest").tests == Outcomes(passed={f"{A}a"})


@pytest.mark.thorough
def test_it_is_counted_behind_tox(project):
    settings = "[tox]\nno_package = true\n[testenv]\ncommands = python -m unittest tests.test_a"
    project.write({FILE: SUITE, "tox.ini": settings})
    assert project.run(f"{scratch_tool('tox')} -e py").tests == COUNTED
