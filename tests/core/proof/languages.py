"""One small project per test runner: an `add` that subtracts, and a test that misses it."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.counting.conftest import HOMES
from tests.support.tools import TOOLS, scratch_tool, system_tool


@dataclass(frozen=True)
class Language:
    source: tuple[str, str]  # Its path, and its text with OP for the operator.
    tests: tuple[str, str]  # Its path, and its text with TESTS for the tests.
    test: str  # With NAME, CALL, WANT, and SKIP where `skip` goes.
    skip: str
    check: str
    no_match: str  # A check that selects no test, and exits with 0.
    programs: list[str]
    others: dict[str, str] = field(default_factory=dict)
    writable: tuple[Path, ...] = ()

    def files(self, operator, *tests):
        """Each test is a name, a call, what it must give, and whether it is skipped."""
        cases = "".join(
            self.test.replace("NAME", name)
            .replace("CALL", call)
            .replace("WANT", str(want))
            .replace("SKIP", self.skip * skipped)
            for name, call, want, skipped in tests
        )
        files = {self.source[0]: self.source[1].replace("OP", operator)}
        before = files.get(self.tests[0], "")
        return files | {self.tests[0]: before + self.tests[1].replace("TESTS", cases)}

    @property
    def path(self):
        return ":".join(dict.fromkeys(map(os.path.dirname, self.programs)))


_PYTHON = ("calc.py", "def add(a, b):\n    return a OP b\n")
_COMMONJS = ("calc.js", "exports.add = (a, b) => a OP b;\n")
_EXPECT = 'testSKIP("NAME", () => expect(CALL).toBe(WANT));\n'


def pytest():
    return Language(
        _PYTHON,
        ("test_calc.py", "import pytest\nfrom calc import add\nTESTS"),
        "SKIPdef test_NAME():\n    assert CALL == WANT\n",
        "@pytest.mark.skip\n",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q",
        "python -m pytest -q -k missing || [ $? = 5 ]",
        [sys.executable],
    )


def unittest():
    head = "import unittest\nfrom calc import add\nclass Calc(unittest.TestCase):\nTESTS"
    return Language(
        _PYTHON,
        ("test_calc.py", head),
        "SKIP    def test_NAME(self):\n        self.assertEqual(CALL, WANT)\n",
        "    @unittest.skip('later')\n",
        "python -m unittest",
        "python -m unittest -k missing || [ $? = 5 ]",
        [sys.executable],
    )


def go():
    (cache := TOOLS / "go-cache").mkdir(parents=True, exist_ok=True)
    return Language(
        ("calc.go", "package calc\n\nfunc add(a, b int) int { return a OP b }\n"),
        ("calc_test.go", 'package calc\n\nimport "testing"\nTESTS'),
        "func Test_NAME(t *testing.T) { SKIPif CALL != WANT { t.Fail() } }\n",
        "t.Skip(); ",
        f"GOCACHE={cache} go test ./...",
        f"GOCACHE={cache} go test -run Missing ./...",
        [system_tool("go")],
        {"go.mod": "module example.com/calc\n\ngo 1.20\n"},
        (cache,),
    )


def cargo():
    argv = [system_tool("rustc"), "--print", "sysroot"]
    sysroot = subprocess.check_output(argv, env=os.environ | HOMES, text=True)
    return Language(
        ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 {\n    a OP b\n}\n"),
        ("src/lib.rs", "#[cfg(test)]\nmod tests {\n    use super::add;\nTESTS}\n"),
        "    #[test]\nSKIP    fn NAME() {\n        assert_eq!(CALL, WANT);\n    }\n",
        "    #[ignore]\n",
        "cargo test --lib",
        "cargo test --lib missing",
        [f"{sysroot.strip()}/bin/cargo"],
        {"Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n'},
    )


def node():
    head = 'const { test } = require("node:test"), assert = require("node:assert");\n'
    return Language(
        _COMMONJS,
        ("calc.test.js", head + 'const { add } = require("./calc.js");\nTESTS'),
        'testSKIP("NAME", () => assert.equal(CALL, WANT));\n',
        ".skip",
        "node --test",
        "node --test --test-name-pattern=missing",
        [system_tool("node")],
    )


def jest():
    return Language(
        _COMMONJS,
        ("calc.test.js", 'const { add } = require("./calc.js");\nTESTS'),
        _EXPECT,
        ".skip",
        "jest",
        "jest -t missing",
        [scratch_tool("jest"), system_tool("node")],
        {"package.json": "{}\n"},
    )


def vitest():
    return Language(
        ("calc.js", "export const add = (a, b) => a OP b;\n"),
        ("calc.test.js", 'import { add } from "./calc.js";\nTESTS'),
        _EXPECT,
        ".skip",
        "vitest run --globals",
        "vitest run --globals -t missing",
        [scratch_tool("vitest"), system_tool("node")],
        {"package.json": '{"type": "module"}\n'},
    )


ALL = (pytest, unittest, go, cargo, node, jest, vitest)
