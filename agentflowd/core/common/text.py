"""Keeps users' and workers' words as text wherever they are shown."""

import re
from collections.abc import Collection, Sequence

# Control characters steer terminals, and the direction marks reorder what a reader sees.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLING = re.compile(r"\x1b\[[0-9;]*m|\r(?=\n)")
_OUTPUT_ENDS = " Its output ends:"


def plain(text: str) -> str:
    return _STEERING.sub("\ufffd", _STYLING.sub("", text))


def one_line(text: str, most: int = 100) -> str:
    line = " ".join(plain(text[: most * 20]).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def abridged(text: str, most: int) -> str:
    """Its first and last characters, `most` in all, around a note of how many are left out."""
    if len(text) <= most:
        return text
    end = most // 4
    gap = f" [… {len(text) - most:,} characters are left out …] "
    return text[: most - end] + gap + text[len(text) - end :]


def fitted(texts: Sequence[str], room: int) -> list[str]:
    """The texts in `room` characters together. Only the longest are abridged, to one length."""
    for shorter, length in enumerate(sorted(map(len, texts))):
        if length > (share := room // (len(texts) - shorter)):
            return [abridged(text, share) for text in texts]
        room -= length
    return list(texts)


def ticks_for(text: str) -> str:
    """More backticks in a row than the text has anywhere."""
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def fenced(text: str) -> str:
    """A Markdown code block that the text cannot close."""
    fence = ticks_for(text).ljust(3, "`")
    return "\n".join((fence, plain(text).strip("\n"), fence))


def quoting(message: str, output: str, lead: str = _OUTPUT_ENDS) -> str:
    return f"{message}{lead}\n\n{fenced(output)}" if output.strip() else message


def gist(message: str) -> str:
    """Without what `quoting` added. The journal keeps a message as one text."""
    return message.partition("\n```")[0].rstrip().removesuffix(_OUTPUT_ENDS)


def some(names: Collection[str], most: int = 10) -> str:
    shown = ", ".join(list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


SECRET = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----|\bgh[pousr]_[A-Za-z0-9]{36}|\bgithub_pat_\w{40}"
    r"|\bsk-(ant|proj|svcacct)-[\w-]{20}|\bsk-[A-Za-z0-9]{40}|\bAKIA[0-9A-Z]{16}\b"
    r"|\bxox[abprs]-[\w-]{20}"
)
