"""What the simulated checks look for. A file's first word says what kind of work it is.

good    passes everything
wrong   fails the `has` check of its path
broken  fails `verify`
clash   passes alone, but two of them fail `verify`
"""

from collections import Counter

from agentflowd.core.facts import CommandRun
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
    return CommandRun(status=0 if holds(command, files) else 1)
