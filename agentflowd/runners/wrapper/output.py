"""Keeps a program's output in bounded memory and bounded files, without its secrets."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress

from agentflowd.runners.wrapper.order import SEGMENT, STDERR_MARK

MAX_LINE = 2 << 20  # An agent's last event can hold its whole result twice.
MAX_ERROR_LINE = 1 << 18  # Marking these lines copies them.
SEGMENT_BYTES = 4 << 20
TAIL_BYTES = 1 << 16
CUT = b" [line cut]\n"


def redact(text: bytearray, secrets: Mapping[str, str]) -> bytearray:
    for secret, name in secrets.items():
        if (encoded := os.fsencode(secret)) in text:
            text = text.replace(encoded, f"[${name}]".encode())
    return text


class Segments:
    """Numbered files, of which the first and the last two are kept."""

    def __init__(self, folder: str) -> None:
        self._prefix = f"{folder}/{SEGMENT}"
        self._number = 0
        self._size = 0

    def write(self, lines: bytearray) -> None:
        with suppress(OSError):  # A full disk costs the log, not the work.
            if self._size >= SEGMENT_BYTES:
                self._number, self._size = self._number + 1, 0
                if self._number > 2:
                    os.unlink(f"{self._prefix}{self._number - 2}")
            with open(f"{self._prefix}{self._number}", "ab") as file:
                self._size += file.write(lines)

    def text(self) -> str:
        return ""


class Tail:
    def __init__(self) -> None:
        self._kept = bytearray()

    def write(self, lines: bytearray) -> None:
        self._kept += lines[-TAIL_BYTES:]
        del self._kept[:-TAIL_BYTES]

    def text(self) -> str:
        return self._kept.decode(errors="replace")


class Lines:
    """Passes one stream on in whole lines, so that no secret is split in two."""

    def __init__(
        self,
        log: Segments | Tail,
        secrets: Mapping[str, str] | None,
        reader: Callable[[bytearray], None] | None,  # Only standard output has one.
    ) -> None:
        self._log = log
        self._secrets = secrets or {}
        self._reader = reader
        self._pending = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> None:
        if self._skipping:
            _, newline, chunk = chunk.partition(b"\n")
            self._skipping = not newline
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            self._pending += whole + newline
            self._emit()
        self._pending += rest
        if len(self._pending) > (MAX_LINE if self._reader else MAX_ERROR_LINE):
            self._pending = redact(self._pending, self._secrets)
            # The line may stop in the middle of a secret.
            longest = max((len(os.fsencode(secret)) for secret in self._secrets), default=0)
            self._pending[len(self._pending) - longest :] = CUT
            self._emit()
            self._skipping = True

    def finish(self) -> None:
        if self._pending:
            self._pending += b"\n"
            self._emit()

    def _emit(self) -> None:
        lines, self._pending = redact(self._pending, self._secrets), bytearray()
        if self._reader:
            self._reader(lines)
        else:
            lines = lines.replace(b"\n", b"\n" + STDERR_MARK)
            del lines[-1]
            lines[:0] = STDERR_MARK
        self._log.write(lines)
