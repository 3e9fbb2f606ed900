"""Reads what the hooks inside Python and Node write: an outcome, a tab and a name per line.

A later line replaces an earlier one. So a hook writes `failed` when a test begins, and a process
that exits in the middle leaves that standing.
"""

from agentflowd.counting.tally import WEIGHT, Outcome, Results

_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in WEIGHT}


def read(text: str) -> Results | None:
    results: dict[str, Outcome] = {}
    runs_tests = False
    for line in text.split("\n")[:-1]:  # The last is empty, or torn.
        word, _, name = line.partition("\t")
        if word in _OUTCOMES:
            results[name] = _OUTCOMES[word]
        elif word == "forget":
            results.pop(name, None)
        elif word == "runs":
            runs_tests = name == "tests"
    return results if runs_tests else None
