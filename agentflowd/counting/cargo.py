"""Reads what Cargo and each of its test programs printed, which `hooks/cargo.sh` has kept."""

import re
from collections import Counter
from collections.abc import Iterator

from agentflowd.counting.tally import Outcome, Results, keep, without_colour

_UNBUILT = re.compile(
    r"^error: (?:could not compile|failed to run custom build command for) `([\w-]+)", re.MULTILINE
)
_RUNNING = re.compile(r"running (\d+) tests?$")
_TEST = re.compile(r"test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. ")
_RESULT = re.compile(r"(ok|FAILED|ignored)(?:$|, | <)")
_SUMMARY = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; ")
_LINE = re.compile(r" ?(?:- )?\(line (\d+)\)$")
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def read_build(text: str) -> Results | None:
    return dict.fromkeys(_UNBUILT.findall(without_colour(text)), "broken") or None


def read_program(text: str) -> Results:
    head, _, printed = without_colour(text).partition("\n")
    package, _, source = head.partition("\t")
    target = f"{package}::{source}" if source else package
    tests: dict[str, Outcome] = {}
    totals = []
    lines = iter(printed.split("\n"))
    for line in lines:
        if running := _RUNNING.search(line):
            tests |= _run(lines)
            totals.append(int(running[1][:9]))
    results: dict[str, Outcome] = {}
    for name, outcome in _without_lines(tests):
        keep(results, f"{target}::{name}", outcome)
    succeeded = "\n\texit\t0\n" in printed
    if not succeeded and "failed" not in tests.values():
        results[target] = "failed"
    elif source and not tests and not (totals and sum(totals) == 0):
        # It names no test, as with `harness = false`, so it counts as one.
        idle = (summary := _SUMMARY.search(printed)) and summary[1] == "0"
        results[target] = "skipped" if idle or (totals and not summary) else "passed"
    return results


def _run(lines: Iterator[str]) -> dict[str, Outcome]:
    """Takes the lines up to the summary. A test may print between its name and its result."""
    tests: dict[str, Outcome | None] = {}
    failures: set[str] = set()
    name = section = None
    for line in lines:
        if _SUMMARY.match(line) and (section is None or failures or section == "successes:"):
            return {n: "failed" if n in failures else o or "passed" for n, o in tests.items()}
        if line in ("failures:", "successes:"):
            section, failures = line, set()
        elif section:
            if section == "failures:" and line.startswith("    ") and line[4:] in tests:
                failures.add(line[4:])
        elif test := _TEST.search(line[:2000]):
            name, line = test[1], line[test.end() :]
            tests[name] = None
        if name and not section and (result := _RESULT.match(line)):
            tests[name], name = _OUTCOMES[result[1]], None
    return {name: outcome or "failed" for name, outcome in tests.items()}


def _without_lines(tests: Results) -> Iterator[tuple[str, Outcome]]:
    """A doc test is named by its line, which any edit above it moves. Its rank stays."""
    seen: Counter[str] = Counter()
    for name in sorted(tests, key=lambda n: int(at[1][:9]) if (at := _LINE.search(n)) else 0):
        item = _LINE.sub("", name)
        seen[item] += 1
        yield item if seen[item] == 1 else f"{item} #{seen[item]}", tests[name]
