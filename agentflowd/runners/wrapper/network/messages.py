"""As much of HTTP/1.1 as a proxy needs: heads, and where a request's body ends."""

import re
import socket
from collections.abc import Iterator
from typing import NamedTuple

CHUNK = 1 << 16
LONGEST_HEAD = 1 << 16
_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization")
_FIELD = re.compile(r"([!-9;-~]+):[ \t]*([^\r\n\0]*)")


class Head(NamedTuple):
    start: list[str]  # The three parts of its first line.
    fields: list[tuple[str, str]]

    def values(self, name: str) -> list[str]:
        return [value.strip().lower() for key, value in self.fields if key.lower() == name]

    def passed_on(self, *dropped: str) -> list[tuple[str, str]]:
        """One exchange to a connection, since the client's next request may be for another host."""
        kept = [field for field in self.fields if field[0].lower() not in (*_HOP_BY_HOP, *dropped)]
        return [*kept, ("Connection", "close")]

    def encode(self) -> bytes:
        lines = (" ".join(self.start), *(f"{key}: {value}" for key, value in self.fields), "", "")
        return "\r\n".join(lines).encode("latin-1")


class HttpReader:
    def __init__(self, source: socket.socket) -> None:
        self._source = source
        self.ahead = b""  # Received, and not yet asked for.

    def head(self) -> Head:
        first, *lines = self._until(rb"\r?\n\r?\n").decode("latin-1").split("\n")
        first = first.removesuffix("\r")
        fields = [_FIELD.fullmatch(line.removesuffix("\r")) for line in lines]
        if " " not in first or "\r" in first or None in fields:
            raise ValueError("the message is not HTTP")
        return Head([*first.split(" ", 2), ""][:3], [(f[1], f[2]) for f in fields if f])

    def body(self, head: Head) -> Iterator[bytes]:
        """Refuses at once what a server could read as a body and a second request."""
        match head.values("transfer-encoding"), head.values("content-length"):
            case [], []:
                return iter(())
            case [], [length] if length.isdecimal():
                return self.exactly(int(length))
            case ["chunked"], []:
                return self._chunks()
        raise ValueError("the length of the request's body is unclear")

    def exactly(self, length: int) -> Iterator[bytes]:
        while length:
            if not self.ahead:
                self._receive()
            part, self.ahead = self.ahead[:length], self.ahead[length:]
            length -= len(part)
            yield part

    def _chunks(self) -> Iterator[bytes]:
        while (size := int(self._until(b"\r\n").partition(b";")[0], 16)) > 0:
            yield b"%x\r\n" % size
            yield from self.exactly(size)
            self._until(b"\r\n")
            yield b"\r\n"
        while self._until(b"\r\n"):
            pass
        yield b"0\r\n\r\n"

    def _until(self, end: bytes) -> bytes:
        while not (found := re.search(end, self.ahead)):
            if len(self.ahead) > LONGEST_HEAD:
                raise ValueError("the message's head is too long")
            self._receive()
        part, self.ahead = self.ahead[: found.start()], self.ahead[found.end() :]
        return part

    def _receive(self) -> None:
        if not (received := self._source.recv(CHUNK)):
            raise ConnectionResetError("the connection was closed early")
        self.ahead += received
