"""Reads a JUnit XML report."""

from collections import Counter

from agentflowd.counting.tally import Outcome, Results, keep


def read(module: str, data: bytes) -> Results | None:
    # Entities could name files, or grow without end, and no report needs them.
    if b"<testsuite" not in data[:4096] or b"<!DOCTYPE" in data.partition(b"<testsuite")[0]:
        return None
    from junitparser import JUnitXml, JUnitXmlError

    try:
        suites = JUnitXml.fromstring(data)
    except (JUnitXmlError, SyntaxError, ValueError, LookupError):
        return None
    results: dict[str, Outcome] = {}
    seen: Counter[str] = Counter()
    for suite in suites:
        for case in suite:
            name = f"{module}{case.classname or suite.name or ''}::{case.name or ''}"
            seen[name] += 1
            failed = case.is_failure or case.is_error
            outcome: Outcome = "failed" if failed else "skipped" if case.is_skipped else "passed"
            keep(results, name if seen[name] == 1 else f"{name} #{seen[name]}", outcome)
    return results
