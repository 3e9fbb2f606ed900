"""Reads what `go test -v` or `go test -json` printed, which `hooks/go.sh` keeps."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from agentflowd.counting.tally import Outcome, Results, keep

# A test's own output may lack its last newline, so a mark can stand in the middle of a line.
_MARK = re.compile(
    r"=== (?P<step>RUN|PAUSE) +(?P<stepping>\S+)$"
    r"|--- (?P<result>PASS|FAIL|SKIP): (?P<ended>\S+) \([\d.]+s\)$"
    r"|^(?P<verdict>ok  |FAIL)\t(?P<package>\S+)",
    re.MULTILINE,
)
_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


def read(text: str) -> Results | None:
    form, _, printed = text.partition("\n")
    if form not in ("text", "json"):
        return None
    results: dict[str, Outcome] = {}
    for output in [printed] if form == "text" else _outputs(printed):
        for package, verdict, tests in _packages(output):
            for test, outcome in tests.items():
                keep(results, f"{package}::{test}", outcome)
            # A package that does not exist is named by the path that was asked for.
            exists = not package.startswith((".", "/"))
            if verdict == "FAIL" and exists and "failed" not in tests.values():
                results[package] = "broken"
    return results


def _outputs(printed: str) -> list[str]:
    """Each package's text. Before Go 1.24 a failed build is told outside the JSON."""
    parts: dict[str, list[str]] = defaultdict(list)
    for line in printed.split("\n"):
        if not line.startswith("{"):
            parts[""].append(f"{line}\n")
        elif '"Output"' in line:
            with suppress(ValueError, KeyError, RecursionError):
                event = json.loads(line)
                parts[str(event["Package"])].append(str(event["Output"]))
    return ["".join(lines) for lines in parts.values()]


def _packages(output: str) -> Iterator[tuple[str, str, dict[str, Outcome]]]:
    """What a test prints may hold the marks of a `go test` of its own. Those are passed over."""
    marks = [mark for mark in _MARK.finditer(output) if not _is_logged(mark)]
    ends, pauses = _paired(marks)
    tests: dict[str, Outcome] = {}
    running_until = alone_until = -1
    for at, mark in enumerate(marks):
        if mark["package"] and at > running_until:
            yield mark["package"], mark["verdict"], tests
            tests = {}
        elif mark["step"] == "RUN":
            name = mark["stepping"]
            top = name.partition("/")[0]
            if name == top and at > alone_until:
                running_until = max(running_until, ends.get(at, -1))
                alone_until = pauses.get(at, ends.get(at, -1))
            elif name == top or top not in tests:
                continue
            keep(tests, name, _OUTCOMES[marks[ends[at]]["result"]] if at in ends else "failed")


def _is_logged(mark: re.Match[str]) -> bool:
    """`t.Log` indents. Of the true marks, only a subtest's result is indented."""
    start = mark.start()
    before = mark.string[max(0, start - 200) : start].rpartition("\n")[2]
    return before.startswith("    ") and "/" not in (mark["ended"] or "")


def _paired(marks: list[re.Match[str]]) -> tuple[dict[int, int], dict[int, int]]:
    """For the place of each RUN, that of its result and that of its PAUSE."""
    begun: dict[str, list[int]] = defaultdict(list)
    ends: dict[int, int] = {}
    pauses: dict[int, int] = {}
    for at, mark in enumerate(marks):
        runs = begun[mark["stepping"] or mark["ended"]]
        if mark["step"] == "RUN":
            runs.append(at)
        elif runs and mark["step"]:
            pauses[runs[-1]] = at
        elif runs:
            ends[runs.pop()] = at
    return ends, pauses
