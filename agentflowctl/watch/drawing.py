"""The board as styled text. Nothing here parses markup, so a worker's words stay words."""

from collections.abc import Iterable
from typing import Any

from rich.text import Text

Data = dict[str, Any]

_BUSY = ("●", "cyan")
_LOOKS = {
    "done": ("✓", "green"),
    "blocked": ("!", "bold magenta"),
    "cancelled": ("■", "yellow"),
    "rejected": ("✗", "red"),
    "ready": ("○", ""),
    "pending": ("·", "dim"),
    **dict.fromkeys(("skipped", "removed", "superseded"), ("-", "dim")),
}
_PHASES = {
    "RUNNING": "cyan",
    "USER_ACTION_REQUIRED": "magenta",
    "GOAL_COMPLETE": "green",
    "LANDED": "green",
}
_TONES = {"good": "green", "setback": "yellow", "attention": "magenta"}
_METER_CELLS = 12
_ROOMY = 72  # From this many columns, there is room for more than the essentials.


def heading(board: Data, width: int, *, connected: bool) -> Text:
    state, colour = board["state"], _PHASES.get(board["state"], "yellow")
    if not connected:
        state, colour = "NO DAEMON: reconnecting", "red"
    budget, roomy = board["budget"], width >= _ROOMY
    spent = "yellow" if budget["launches"] >= budget["cap"] else "blue"
    first = Text.assemble((board["root"], "bold"), " ", (f" {state} ", f"bold reverse {colour}"))
    second = Text.assemble(
        _meter(board["closed"], board["total"], "green") if roomy else "",
        f"{board['closed']}/{board['total']} tasks   ",
        _meter(budget["launches"], budget["cap"], spent) if roomy else "",
        f"{budget['launches']}/{budget['cap']} launches",
        (f"   ${board['spend_usd']:.2f} at list price" if board["spend_usd"] else "", "dim"),
    )
    return _clipped([first.append(f" {board['goal']}"), second], width)


def graph(rows: list[Data], selected: int, width: int) -> Text:
    names = max((len(row["branch"] + row["id"]) for row in rows), default=0) + 2
    names = min(names, max(width // 2, width - 12))
    lines = []
    for number, row in enumerate(rows):
        mark, style = _LOOKS.get(row["state"], _BUSY)
        line = Text.assemble((row["branch"], "dim"), (f"{mark} ", style), row["id"])
        line.truncate(names, overflow="ellipsis", pad=True)
        line.append(f"  {row['state']:<10}", style)
        line.append(row["why"], "dim" if style == "dim" or row["state"] == "done" else "")
        if row["other_needs"] and row["state"] != "pending":
            line.append(f"  (also after {', '.join(row['other_needs'])})", "dim")
        line.truncate(width, overflow="ellipsis", pad=True)
        lines.append(Text(line.plain, "reverse") if number == selected else line)
    return Text("\n").join(lines)


def workers(board: Data, width: int) -> Text:
    lines = []
    for worker in board["workers"]:
        minutes, seconds = divmod(max(0, int(worker["seconds"])), 60)
        about = ", ".join(filter(None, (worker["part"], worker["model"])))
        clock = f" {minutes}:{seconds:02} "
        lines.append(Text.assemble((worker["task"], "bold cyan"), clock, (about, "dim")))
        idle = "starting" if worker["outcome"] == "reserved" else worker["outcome"]
        lines.append(Text(f"  {worker['activity'] or idle}"))
    return _clipped(lines or [Text("No worker is running.", "dim")], width)


def waiting(board: Data, first: Data | None) -> Text:
    """The request that `a` would answer comes first."""
    lines = [Text(wait, "yellow") for wait in board["waits"]]
    others = [request for request in board["requests"] if request is not first]
    for request in [first, *others[:5]] if first else ():
        about = f" {request['task'] or board['root']} "
        lines.append(
            Text.assemble((request["id"], "bold magenta"), about, (request["reason"], "dim"))
        )
        said = " ".join(request["message"][:1000].split())
        most = 160 if request is first else 70
        lines.append(Text(said if len(said) <= most else said[: most - 1] + "…"))
    return Text("\n").join(lines)


def request_in_full(request: Data) -> Text:
    commands = (Text(f"$ {command}", "cyan") for command in request["commands"])
    return Text("\n").join([Text(request["message"].strip()), Text(), *commands])


def news(events: Iterable[Data], width: int) -> Text:
    lines = []
    for event in events:
        clock, _, words = event["text"].partition(" ")
        lines.append(Text.assemble((f"{clock} ", "dim"), (words, _TONES.get(event["tone"], ""))))
    return _clipped(lines, width)


def _meter(part: int, whole: int, colour: str) -> Text:
    full = min(_METER_CELLS, _METER_CELLS * part // max(1, whole))
    return Text.assemble(("━" * full, colour), ("─" * (_METER_CELLS - full), "dim"), " ")


def _clipped(lines: list[Text], width: int) -> Text:
    for line in lines:
        line.truncate(max(1, width), overflow="ellipsis")
    return Text("\n").join(lines)
