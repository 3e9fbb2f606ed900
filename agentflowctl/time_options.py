"""Reads the TIME of `--until`."""

import re
from datetime import datetime, time, timedelta
from typing import Annotated

import typer


def moment(text: str) -> float:
    """Unix time for `07:00` (the next one), `90m`, `8h`, or a date and time in ISO form."""
    now, text = datetime.now(), text.strip()
    try:
        if span := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh])", text):
            return now.timestamp() + float(span[1]) * {"s": 1, "m": 60, "h": 3600}[span[2]]
        if re.fullmatch(r"\d?\d:\d\d", text):
            today = datetime.combine(now, time.fromisoformat(text.zfill(5)))
            return (today if today > now else today + timedelta(days=1)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise typer.BadParameter("write 07:00, 8h, or 2030-01-31T07:00") from None


Until = Annotated[
    float | None,
    typer.Option(parser=moment, metavar="TIME", help="Start nothing new after this: 07:00, or 8h."),
]
