"""Reads the capped logs that the wrappers write."""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentflowd.runners.wrapper.order import SEGMENT, STDERR_MARK
from agentflowd.workspace.command import threaded

Render = Callable[[bytes], str | None]
BATCH_BYTES = 1 << 18
SAVED = "saved"  # Exists once a launch's last run has its work on a ref.
GAP = "[the middle of this log was dropped]\n"


def numbered(folder: Path, prefix: str = "") -> list[int]:
    """The runs of a launch, or the segments of a run."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    numbers = (name.removeprefix(prefix) for name in names if name.startswith(prefix))
    return sorted(map(int, filter(str.isdigit, numbers)))


def lines(run: Path) -> Iterator[bytes]:
    for number in numbered(run, SEGMENT):
        with (run / f"{SEGMENT}{number}").open("rb") as file:
            yield from (line.removeprefix(STDERR_MARK) for line in file)


def ending(run: Path, render: Render) -> str:
    return _rendered(_last_lines(run, BATCH_BYTES), render)


def last_said(run: Path, render: Render) -> str:
    """What the worker last did or said, rather than the indented output of its tool."""
    output = ""
    for line in reversed(_last_lines(run, 1 << 15)):
        text = _rendered([line], render).partition("\n")[0]
        if text[:1].strip():
            return text.strip()
        output = output or text.strip()
    return output


def _last_lines(run: Path, size: int) -> list[bytes]:
    tail = b""
    for number in reversed(numbered(run, SEGMENT)[-2:]):
        with suppress(FileNotFoundError), (run / f"{SEGMENT}{number}").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - (size - len(tail))))
            tail = file.read(size - len(tail)) + tail
    found = tail.split(b"\n")[:-1]
    return found[1:] if len(tail) == size else found


def append(run: Path, text: str) -> None:
    with (run / f"{SEGMENT}{numbered(run, SEGMENT)[-1]}").open("ab") as file:
        file.write(b"".join(STDERR_MARK + line for line in os.fsencode(text).splitlines(True)))


def verbatim(line: bytes) -> str:
    return line.decode(errors="replace").removesuffix("\n")


def _rendered(found: Iterable[bytes], render: Render) -> str:
    texts = (render(line.removeprefix(STDERR_MARK)) for line in found)
    return "".join(f"{text}\n" for text in texts if text is not None)


class LogReader:
    """Goes through a launch's runs once, and can go on as they grow."""

    def __init__(self, launch: Path, render: Render) -> None:
        self._launch = launch
        self._render = render
        self._place = (0, 0)  # The run and the segment.
        self._offset = 0

    async def news(self) -> AsyncIterator[str]:
        while (text := await self._batch()) is not None:
            if text:
                yield text

    @threaded
    def delivered(self) -> bool:
        """A run's end is not the launch's: after an outage, another run follows."""
        return (self._launch / SAVED).exists()

    @threaded
    def _batch(self) -> str | None:
        # Listed first: a segment that has a successor is complete.
        later = [
            (run, segment)
            for run in numbered(self._launch)
            for segment in numbered(self._launch / str(run), SEGMENT)
            if (run, segment) > self._place
        ]
        run, segment = self._place
        path = self._launch / f"{run}/{SEGMENT}{segment}"
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(self._offset)
            if found := [line for line in file.readlines(BATCH_BYTES) if line.endswith(b"\n")]:
                self._offset += sum(map(len, found))
                return _rendered(found, self._render)
        if not later:
            return None
        self._place, self._offset = later[0], 0
        return GAP if later[0][0] == run and later[0][1] > segment + 1 else ""
