"""What the simulated checks look for. A file's first word says what kind of work it is.

good    passes everything
wrong   fails the `has` check of its path
broken  fails `verify`
clash   passes alone, but two of them fail `verify`
skipped is a test that `verify` no longer runs
"""

from collections import Counter

from agentflowd.core.model import CommandRun
from agentflowd.core.model.facts import Outcomes
from tests.simulation.git import MARKER


def kind_of(text):
    return "broken" if MARKER in text else text.partition(" ")[0]


def holds(command, files):
    match command.split():
        case ["has", path]:
            return kind_of(files.get(path, "")) in ("good", "clash", "broken")
        case ["verify"]:
            kinds = Counter(map(kind_of, files.values()))
            return not kinds["broken"] and kinds["clash"] < 2
    return command != "false"


def tests_in(files):
    tests = {path: kind_of(text) for path, text in files.items() if path.startswith("tests/")}
    return frozenset(path for path, kind in tests.items() if kind != "skipped")


def run(fate, command, files):
    match fate.first_of("flaky-check", "missing-program", "check-timeout", "failed-setup"):
        case "flaky-check":
            return CommandRun(status=1, output="now and then this fails")
        case "missing-program":
            return CommandRun(status=127, output="sh: 1: checker: not found")
        case "check-timeout":
            return CommandRun(ending="timed-out")
        case "failed-setup":
            return CommandRun(ending="setup-failed", status=1)
    tests = Outcomes(passed=tests_in(files)) if command == "verify" else None
    return CommandRun(status=0 if holds(command, files) else 1, tests=tests)
