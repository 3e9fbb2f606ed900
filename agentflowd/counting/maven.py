"""Reads what Maven printed, for the runs that leave no report. The tests are in `junit.py`."""

import re

from agentflowd.counting.tally import Results, without_colour

_UNBUILT = re.compile(r"^\[ERROR\] Failed .* on project ([\w.-]+): Compilation fail", re.MULTILINE)
_TESTED = re.compile(r"Tests run: [1-9]|Total number of tests run: [1-9]")


def read(text: str) -> Results | None:
    form, _, printed = without_colour(text).partition("\n")
    if form != "test":
        return None
    unbuilt: Results = dict.fromkeys(_UNBUILT.findall(printed), "broken")
    return unbuilt if unbuilt or not _TESTED.search(printed) else None
