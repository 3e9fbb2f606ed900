"""A view is a reply: a model for programs, and the same as text for people."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from textwrap import indent
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field, computed_field

from agentflowd.core.common import plain

NOT_PROVEN = 2


class View(BaseModel):
    model_config = ConfigDict(defer_build=True)

    # Whether a terminal gets it in colour, and wrapped to its width.
    styled: ClassVar[bool] = False

    # The status with which the client should exit.
    exit_status: int = Field(0, exclude=True)

    def lines(self) -> Iterable[str]:
        raise AssertionError(f"{type(self).__name__} has no text")


class Spoken(View):
    """A view whose JSON carries its text too, for a client that both shows it and acts on it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return plain("\n".join(self.lines()))


class Said(View):
    message: str

    def lines(self) -> Iterable[str]:
        return [self.message]


def table(rows: Sequence[Sequence[str]], margin: str = "  ") -> list[str]:
    """Aligned columns. The last is left ragged, since it may be long."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        (
            margin + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def block(text: str, margin: str = "    ", most: int = 0) -> str:
    """Indented, and without its middle if it has more than `most` lines."""
    lines = [line for line in text.strip().splitlines() if line.strip("`")]
    if most and len(lines) > most:
        lines[3 : 4 - most] = ["…"]
    return indent("\n".join(lines), margin)


def clock_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%a %H:%M}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
