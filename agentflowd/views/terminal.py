"""Colour and wrapping, for a client that says it prints on a terminal.

It is given text from which every control character has been removed, so the only ones are its own.
"""

import re
import textwrap
from dataclasses import dataclass

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _MAGENTA, _CYAN = "1", "2", "31", "32", "33", "1;35", "36"
_NARROWEST = 20
_TABLE_ROW = re.compile(r"  \S+ {2,}\S+ {2,}(?=\S)")
_MARGIN = re.compile(r" *(?:[·!] )?")


def _rules(*rules: tuple[str, str]) -> list[tuple[re.Pattern[str], str]]:
    """In each pattern, the first group is what gets the colour."""
    return [(re.compile(pattern, re.MULTILINE), colour) for pattern, colour in rules]


def _states(words: str) -> str:
    return rf"^(?:  |\S+  |\S+ is )({words})(?=  |:|$)"


_VIEW = _rules(
    (_states("done|GOAL_COMPLETE|LANDED"), _GREEN),
    (_states("running|checking|reviewing|landing|watching|native|RUNNING"), _CYAN),
    (_states("blocked|USER_ACTION_REQUIRED"), _MAGENTA),
    (_states("cancelled|rejected|PAUSED|CANCELLED"), _YELLOW),
    (_states("pending|skipped|removed|superseded"), _DIM),
    (r"^(Waiting for you .*|  R\d+  .*)", _BOLD),
    (r"^(  ! .*)", _RED),
    (r"^ +\$ (agentflowctl .*)", _CYAN),
)
_LOG = _rules((r"^(── .*)", _BOLD), (r"^(\$ .*)", _CYAN), (r"^(error: .*)", _RED))
_DIFF = _rules(
    (r"^((?:diff --git|\+\+\+|---) .*)", _BOLD),
    (r"^(@@ .*)", _CYAN),
    (r"^(\+.*)", _GREEN),
    (r"^(-.*)", _RED),
)


@dataclass(frozen=True)
class Terminal:
    columns: int = 0  # 0: no terminal, or one of unknown width.
    colour: bool = False

    @classmethod
    def described(cls, header: str) -> "Terminal":
        """From words such as `80 colour`."""
        found = re.fullmatch(r"([0-9]{1,5})( colour)?", header)
        return cls(int(found[1]), bool(found[2])) if found else cls()

    def styled(self, text: str) -> str:
        if self.columns >= _NARROWEST:
            text = "\n".join(map(self._wrapped, text.split("\n")))
        return self._painted(text, _VIEW)

    def log(self, text: str) -> str:
        return self._painted(text, _LOG)

    def diff(self, text: str) -> str:
        return self._painted(text, _DIFF)

    def _wrapped(self, line: str) -> str:
        # A command stays one line, so that it can be copied.
        if len(line) <= self.columns or line.lstrip().startswith("$ "):
            return line
        found = _TABLE_ROW.match(line) or _MARGIN.match(line)
        margin = found.end() if found else 0
        return textwrap.fill(
            line,
            self.columns,
            subsequent_indent=" " * (margin if margin <= self.columns // 2 else 4),
            break_long_words=False,
            break_on_hyphens=False,
        )

    def _painted(self, text: str, rules: list[tuple[re.Pattern[str], str]]) -> str:
        for pattern, colour in rules if self.colour else ():
            parts, end = [], 0
            for found in pattern.finditer(text):
                parts += [text[end : found.start(1)], f"\x1b[{colour}m{found[1]}\x1b[0m"]
                end = found.end(1)
            text = "".join(parts) + text[end:]
        return text
