"""Joins what several runners said, under names that hold in any worktree."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from zlib import crc32

from agentflowd.core.model.facts import Outcomes

Outcome = Literal["skipped", "passed", "failed", "broken"]
Results = Mapping[str, Outcome]

# A test that ran more than once, as under two Pythons, keeps the outcome that weighs most.
WEIGHT: dict[Outcome, int] = {"skipped": 0, "passed": 1, "failed": 2, "broken": 3}
_LONGEST_NAME = 1000
_ADDRESS = re.compile(r"0x[0-9a-f]{9,12}(?![0-9a-f])")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b(?:\[[\d;]*m|\(B)|\x0f")


class Tally:
    def __init__(self, *tops: Path) -> None:
        spellings = {spell(top) for top in tops for spell in (str, os.path.realpath)}
        longest_first = sorted(spellings, key=len, reverse=True)
        either = "|".join(map(re.escape, longest_first))
        self._top = re.compile(rf"(?<![\w.-])(?:{either})(?:/|(?![\w.]))")
        self._seen = False
        self.results: dict[str, Outcome] = {}

    def add(self, results: Results | None) -> None:
        """One runner's results. None: it was not asked to run tests."""
        if results is None:
            return
        self._seen = True
        for raw, outcome in results.items():
            name = _ADDRESS.sub("0x…", self._top.sub("", raw))
            keep(self.results, _printable(name) or ".", outcome)

    def outcomes(self) -> Outcomes | None:
        if not self._seen:
            return None
        named = self.results.items()
        return Outcomes(**{kind: frozenset(n for n, o in named if o == kind) for kind in WEIGHT})


def _printable(name: str) -> str:
    """Names that differ still differ."""
    name = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], name)
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}…{crc32(name.encode()):08x}"


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def keep(results: dict[str, Outcome], name: str, outcome: Outcome) -> None:
    if WEIGHT[outcome] >= WEIGHT[results.get(name, "skipped")]:
        results[name] = outcome
