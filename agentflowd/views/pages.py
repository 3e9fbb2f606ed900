"""A document of a few kinds of part, as Markdown or as one HTML page. All its words stay text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from typing import Literal

from agentflowd.core.common import fenced, plain
from agentflowd.core.common.text import ticks_for

Tone = Literal["good", "bad", "warn", "busy", "quiet"]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone


@dataclass(frozen=True)
class Bar:
    """A stretch of a timeline, in fractions of the whole."""

    start: float
    end: float
    tone: Tone


Span = str | Code | Badge | Bar
Line = Span | Sequence[Span]


@dataclass(frozen=True)
class Heading:
    level: int
    line: Line


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class Figures:
    values: dict[str, str]


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[Line]]


Part = Heading | Paragraph | Verbatim | Figures | Table

_BAR_CELLS = 20
# Marks, and what makes a link, a mention or a list of bare words.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&#$@]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def markdown(parts: Iterable[Part]) -> str:
    return "\n\n".join(map(_markdown_part, parts))


def html(parts: Iterable[Part]) -> str:
    """The first part is the title."""
    title, *rest = parts
    assert isinstance(title, Heading)
    words = " ".join(filter(None, (_words(span) for span in _spans(title.line))))
    style = files(__package__).joinpath("page.css").read_text()
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(words)}</title>\n<style>\n{style}</style>\n<main>\n"
        + "\n".join(map(_html_part, (title, *rest)))
        + "\n</main>\n</html>\n"
    )


def _spans(line: Line) -> Iterator[Span]:
    yield from filter(None, [line] if isinstance(line, Span) else line)


def _words(span: Span) -> str:
    text = span if isinstance(span, str) else "" if isinstance(span, Bar) else span.text
    return " ".join(plain(text).split())


def _markdown_part(part: Part) -> str:
    match part:
        case Heading(level, line):
            return f"{'#' * level} {_markdown_line(line)}"
        case Paragraph(line):
            return _markdown_line(line)
        case Verbatim(text):
            return fenced(text)
        case Figures(values):
            return "\n".join(f"- {name}: {_markdown_line(v)}" for name, v in values.items())
        case Table(head, rows):
            cells = ([_markdown_line(cell, in_table=True) for cell in row] for row in rows)
            return "\n".join(f"| {' | '.join(r)} |" for r in (head, ["---"] * len(head), *cells))


def _markdown_line(line: Line, *, in_table: bool = False) -> str:
    written = []
    for span in _spans(line):
        words = _words(span)
        if isinstance(span, Bar):
            start = min(int(span.start * _BAR_CELLS), _BAR_CELLS - 1)
            bar = "·" * start + "█" * max(1, round(span.end * _BAR_CELLS) - start)
            written.append(f"`{bar.ljust(_BAR_CELLS, '·')}`")
        elif isinstance(span, Code) and words and not (in_table and "\\|" in words):
            ticks = ticks_for(words)
            words = words.replace("|", "\\|") if in_table else words
            written.append(f"{ticks} {words} {ticks}" if "`" in words else f"`{words}`")
        else:
            words = _NUMBERED.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", words))
            written.append(f"**{words}**" if isinstance(span, Badge) else words)
    return " ".join(written)


def _html_part(part: Part) -> str:
    match part:
        case Heading(level, line):
            return f"<h{level}>{_html_line(line)}</h{level}>"
        case Paragraph(line):
            return f"<p>{_html_line(line)}</p>"
        case Verbatim(text):
            return f"<pre>{escape(plain(text).strip())}</pre>"
        case Figures(values):
            pairs = (f"<div><dt>{k}</dt><dd>{_html_line(v)}</dd></div>" for k, v in values.items())
            return f"<dl>{''.join(pairs)}</dl>"
        case Table(head, rows):
            top = "".join(f"<th>{name}</th>" for name in head)
            body = ("".join(f"<td>{_html_line(cell)}</td>" for cell in row) for row in rows)
            lines = "\n".join(f"<tr>{row}</tr>" for row in (top, *body))
            return f'<div class="table"><table>\n{lines}\n</table></div>'


def _html_line(line: Line) -> str:
    return " ".join(map(_html_span, _spans(line)))


def _html_span(span: Span) -> str:
    words = escape(_words(span))
    match span:
        case Code():
            return f"<code>{words}</code>"
        case Badge(tone=tone):
            return f'<span class="badge {tone}">{words}</span>'
        case Bar(start, end, tone):
            place = f"left:{start:.2%};width:{end - start:.2%}"
            return f'<span class="track"><span class="{tone}" style="{place}"></span></span>'
    return words
