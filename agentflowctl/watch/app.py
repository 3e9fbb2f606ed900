"""Each event, and each key, makes it ask for the rows that are on the screen, and no others."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any, ClassVar

from rich.text import Text
from textual import events, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.screen import Screen
from textual.widgets import Footer, Static

from agentflowctl import calls
from agentflowctl.watch import drawing
from agentflowctl.watch.dialogs import Question, Reader, WhyDialog
from agentflowctl.watch.drawing import Data
from agentflowctl.watch.link import GONE, AsyncClient, Refused

_FRAME = 0.1  # A burst of events is drawn once in so many seconds.
_TICK = 1.0  # For workers' clocks and activity, which are no events; and for reconnecting.
_EARLIER_EVENTS = 300
_PARTS = ("heading", "graph", "waiting", "workers", "news")


class Overview(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home,g", "page(-1000000)", show=False),
        Binding("end,G", "page(1000000)", show=False),
        ("q", "app.quit", "Quit"),
        ("l", "read('logs')", "Log"),
        ("d", "read('diff')", "Diff"),
        ("a", "answer", "Answer"),
        ("r", "retry", "Retry"),
        ("p", "pause", "Pause"),
        ("w,enter", "why", "Why"),
        ("n", "next", "Next"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._link, self._stale = AsyncClient(), asyncio.Event()
        self._board: Data | None = None
        self._news: deque[Data] = deque(maxlen=100)
        self._connected = True
        self._cursor = self._first = 0

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        with Container(id="body"):
            yield _box("graph", "Tasks")
            with Vertical(id="side"):
                yield _box("waiting", "Waiting")
                yield _box("workers", "Workers")
                yield _box("news", "Events")
        yield Footer()

    def on_mount(self) -> None:
        # Kept, since a refresh may still be under way when quitting has removed them.
        self._parts = {name: self.query_one(f"#{name}", Static) for name in _PARTS}
        self._keep_fresh()

    def on_resize(self) -> None:
        self.call_after_refresh(self._stale.set)

    def on_screen_resume(self) -> None:
        self._stale.set()

    def on_mouse_scroll_down(self) -> None:
        self.action_move(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-3)

    def on_click(self, click: events.Click) -> None:
        if self._board and (place := click.get_content_offset(self._parts["graph"])):
            self.action_move(self._board["first"] + place.y - self._cursor)

    def action_move(self, step: int) -> None:
        if self._board:
            self._cursor = max(0, min(self._cursor + step, self._board["total"] - 1))
            self._draw()
            self._stale.set()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._height)

    def action_next(self) -> None:
        if self._board and (places := self._board["notable"]):
            self.action_move(
                next((p for p in places if p > self._cursor), places[0]) - self._cursor
            )

    async def action_read(self, path: str) -> None:
        if row := await self._selected():
            self.app.push_screen(Reader(self._link, path, row["id"]))

    async def action_why(self) -> None:
        if row := await self._selected():
            with suppress(GONE):
                self.app.push_screen(WhyDialog(row, await self._link.text("why", task=row["id"])))

    async def action_answer(self) -> None:
        await self._selected()
        if request := self._request():
            title = f"Answer {request['id']} ({request['task'] or request['reason']})"
            text = drawing.request_in_full(request)
            self._ask(title, text, "Your answer", "answer", "text", id=request["id"])
        else:
            self.notify("Nothing waits for an answer.")

    async def action_retry(self) -> None:
        if row := await self._selected():
            text = Text(f"{row['id']} is {row['state']}. Give it to its writer again?")
            hint = "What to do differently (optional)"
            self._ask(f"Retry {row['id']}", text, hint, "retry", "note", task=row["id"])

    @work
    async def action_pause(self) -> None:
        if self._board:
            await self._change(
                "start" if self._board["state"] in ("PAUSED", "APPROVED") else "pause"
            )

    @work
    async def _ask(
        self, title: str, text: Text, hint: str, path: str, key: str, **body: str
    ) -> None:
        """What was typed is not lost to a refusal."""
        typed: str | None = ""
        while True:
            typed = await self.app.push_screen_wait(Question(title, text, hint, typed or ""))
            if typed is None or await self._change(path, **body, **{key: typed}, by=calls.owner()):
                return

    async def _change(self, path: str, **body: Any) -> bool:
        try:
            outcome = await self._link.post(path, **body)
        except (Refused, GONE) as error:
            said = str(error) if isinstance(error, Refused) else "The daemon does not answer."
            self.notify(said, severity="error", markup=False)
            return False
        self.notify(outcome["message"] or outcome["line"], markup=False, timeout=3)
        return True

    @work
    async def _keep_fresh(self) -> None:
        await self._load()
        self._follow(max(0, self._board["seq"] - _EARLIER_EVENTS) if self._board else 0)
        while True:
            # A fault that is being retried is no event either.
            board = self._board
            ticks = not (self._connected and board) or board["workers"] or board["waits"]
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _TICK if ticks else 5 * _TICK)
            self._stale.clear()
            await self._load()
            await asyncio.sleep(_FRAME)

    @work
    async def _follow(self, after: int) -> None:
        while True:
            with suppress(Refused, GONE):
                async for found in self._link.stream("events", after=after, follow="true"):
                    after = found[-1]["seq"] if found else after
                    self._news.extend(event for event in found if event["notable"])
                    self._stale.set()
            self._stale.set()
            await asyncio.sleep(_TICK)

    async def _load(self) -> None:
        self._first = max(min(self._first, self._cursor), self._cursor - self._height + 1)
        try:
            self._board = board = await self._link.get(
                "board", first=self._first, count=self._height
            )
            self._first, self._connected = board["first"], True
            self._cursor = min(self._cursor, board["total"] - 1)
        except GONE:
            self._connected = False
        except Refused as refusal:
            self._connected = True
            if self._board:
                self._board |= {"waits": [str(refusal)], "workers": [], "state": "UNAVAILABLE"}
        self._draw()

    def _draw(self) -> None:
        if not (board := self._board) or not self.app.is_running:
            return
        heading, graph, waiting, workers, news = self._parts.values()
        heading.update(drawing.heading(board, heading.size.width, connected=self._connected))
        graph.update(drawing.graph(board["rows"], self._cursor - board["first"], graph.size.width))
        scrolls = board["total"] > len(board["rows"])
        graph.border_subtitle = f"{self._cursor + 1} of {board['total']}" if scrolls else ""
        waiting.update(drawing.waiting(board, self._request()))
        waiting.display = bool(board["requests"] or board["waits"])
        asked = board["open_requests"]
        waiting.border_title = f"Waiting for you ({asked})" if asked else "Notes"
        waiting.set_class(bool(asked), "asks")
        workers.update(drawing.workers(board, workers.size.width))
        latest = list(self._news)[-max(1, news.size.height) :]
        news.update(drawing.news(latest, news.size.width))
        self.call_after_refresh(self._redraw_if_moved, (graph.size, news.size))

    def _redraw_if_moved(self, sizes: object) -> None:
        """The boxes share their room by what they hold, which is known only once they are drawn."""
        if sizes != (self._parts["graph"].size, self._parts["news"].size):
            self._stale.set()

    async def _selected(self) -> Data | None:
        if not self._row():  # The key came before the rows that the cursor has moved to.
            await self._load()
        return self._row()

    def _row(self) -> Data | None:
        rows = enumerate(self._board["rows"], self._board["first"]) if self._board else ()
        return next((row for place, row in rows if place == self._cursor), None)

    def _request(self) -> Data | None:
        """The selected task's, or else the first."""
        requests, row = self._board["requests"] if self._board else [], self._row()
        own = (request for request in requests if row and request["task"] == row["id"])
        return next(own, requests[0] if requests else None)

    @property
    def _height(self) -> int:
        return max(1, self._parts["graph"].size.height)


class WatchApp(App[None]):
    TITLE = "agentflowctl watch"
    CSS_PATH = "watch.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def get_default_screen(self) -> Overview:
        return Overview()

    def on_mount(self) -> None:
        self.theme = "ansi-dark"  # The terminal's own colours and background.


def _box(name: str, title: str) -> Static:
    box = Static(id=name, classes="box")
    box.border_title = title
    return box
