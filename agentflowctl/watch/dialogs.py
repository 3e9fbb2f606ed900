"""What opens over the board: a text to read, or a question."""

from typing import Any, ClassVar

from rich.highlighter import Highlighter
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Footer, Input, Log, Static

from agentflowctl.watch.link import GONE, AsyncClient, Refused

_MOST_LINES = 20_000
_STYLES = {
    "logs": {"── ": "bold", "$ ": "cyan", "error: ": "red"},
    "diff": {
        "diff ": "bold",
        "+++ ": "bold",
        "--- ": "bold",
        "@@": "cyan",
        "+": "green",
        "-": "red",
    },
}


class _ByBeginning(Highlighter):
    def __init__(self, styles: dict[str, str]) -> None:
        self._styles = styles

    def highlight(self, text: Text) -> None:
        text.stylize(next((s for b, s in self._styles.items() if text.plain.startswith(b)), ""))


class Reader(Screen[None]):
    """A task's log, which it follows, or its diff."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape,q", "dismiss", "Back")]

    def __init__(self, link: AsyncClient, path: str, task: str) -> None:
        super().__init__()
        self._link, self._path, self._subject = link, path, task

    def compose(self) -> ComposeResult:
        log = Log(highlight=True, max_lines=_MOST_LINES, auto_scroll=self._path == "logs")
        log.highlighter = _ByBeginning(_STYLES[self._path])
        log.border_title = f"{self._path} {self._subject}"
        yield log
        yield Footer()

    @work
    async def on_mount(self) -> None:
        log, lines = self.query_one(Log), 0
        rest = f"`agentflowctl {self._path} {self._subject}` prints it all"
        try:
            async for parts in self._link.stream(self._path, task=self._subject, follow=True):
                text = "".join(part["text"] for part in parts)
                log.write(text)
                if (lines := lines + text.count("\n")) > _MOST_LINES:
                    log.border_subtitle = f"Only the end is shown: {rest}"
        except Refused as refusal:
            log.write(str(refusal))
        except GONE:
            log.write("\nThe daemon has stopped. Open this again to read on.")


class WhyDialog(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,q", "dismiss", "Back")]

    def __init__(self, row: dict[str, Any], text: str) -> None:
        super().__init__()
        self._row, self._text = row, text

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="box") as box:
            box.border_title = f"why {self._row['id']}"
            yield Static(Text.assemble((self._row["title"], "bold"), "\n\n", self._text))
        yield Footer()


class Question(ModalScreen[str | None]):
    """Gives what was typed, or None."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss", "Cancel")]

    def __init__(self, title: str, text: Text, hint: str, typed: str = "") -> None:
        super().__init__()
        self._title, self._text, self._hint, self._typed = title, text, hint, typed

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.border_title, box.border_subtitle = self._title, "Enter sends, Esc cancels"
            yield VerticalScroll(Static(self._text))
            yield Input(self._typed, placeholder=self._hint, select_on_focus=False)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        self.dismiss(submitted.value)
