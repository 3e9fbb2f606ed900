"""Goes on through the owner's own proxy, whose password the run never sees."""

import binascii
import select
import socket
import threading
from contextlib import suppress
from urllib.parse import unquote_to_bytes, urlsplit

from agentflowd.runners.wrapper.network.messages import CHUNK, Head, HttpReader
from agentflowd.runners.wrapper.network.rules import Target

CONNECT_SECONDS = 30
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class OwnersProxy:
    def __init__(self, url: str, certificates: str | None) -> None:
        self._url = urlsplit(url if "://" in url else f"http://{url}")
        self._certificates = certificates
        if self._url.scheme not in _PORTS:
            raise OSError(f"the owner's proxy is not one of {', '.join(_PORTS)}")
        self.speaks_http = self._url.scheme.startswith("http")
        self._login = [unquote_to_bytes(p or "") for p in (self._url.username, self._url.password)]

    @property
    def fields(self) -> list[tuple[str, str]]:
        encoded = binascii.b2a_base64(b":".join(self._login), newline=False).decode()
        return [("Proxy-Authorization", f"Basic {encoded}")] if any(self._login) else []

    def connect(self) -> socket.socket:
        host, port = self._url.hostname or "", self._url.port or _PORTS[self._url.scheme]
        server = socket.create_connection((host, port), CONNECT_SECONDS)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return (
            _over_tls(server, host, self._certificates) if self._url.scheme == "https" else server
        )

    def tunnel(self, target: Target) -> tuple[socket.socket, bytes]:
        """With what the target has said already."""
        server = self.connect()
        try:
            reader = HttpReader(server)
            (self._ask_http if self.speaks_http else self._ask_socks)(server, reader, target)
        except BaseException:
            server.close()
            raise
        return server, reader.ahead

    def _ask_http(self, server: socket.socket, reader: HttpReader, target: Target) -> None:
        fields = [("Host", str(target)), *self.fields]
        server.sendall(Head(["CONNECT", str(target), "HTTP/1.1"], fields).encode())
        if not (status := reader.head().start[1]).startswith("2"):
            raise OSError(f"the owner's proxy answered {status}")

    def _ask_socks(self, server: socket.socket, reader: HttpReader, target: Target) -> None:
        """RFC 1928, and RFC 1929 for the password."""

        def exchange(message: bytes, length: int) -> bytes:
            server.sendall(message)
            return b"".join(reader.exactly(length))

        def counted(text: bytes) -> bytes:
            return bytes([len(text)]) + text

        method = exchange(b"\5\2\0\2" if any(self._login) else b"\5\1\0", 2)[1]
        if method and (method != 2 or exchange(b"\1" + b"".join(map(counted, self._login)), 2)[1]):
            raise OSError("the owner's proxy refused the login")
        reply = exchange(b"\5\1\0\3" + counted(target.host.encode()) + target.port.to_bytes(2), 5)
        if reply[1]:
            raise OSError(f"the owner's proxy answered {reply[1]}")
        exchange(b"", {1: 3, 4: 15}.get(reply[3], reply[4]) + 2)  # The rest of its own address.


def _over_tls(server: socket.socket, host: str, certificates: str | None) -> socket.socket:
    """A plain socket in its place, since two threads may not share a TLS connection."""
    import ssl

    secure = ssl.create_default_context(cafile=certificates).wrap_socket(
        server, server_hostname=host
    )
    ours, theirs = socket.socketpair()
    waiting = {secure: b"", theirs: b""}  # What each has yet to be sent.

    def carry() -> None:
        with secure, theirs, suppress(OSError):
            while True:
                poller, is_idle = select.poll(), True
                for sink, source in ((secure, theirs), (theirs, secure)):
                    with suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                        waiting[sink] = waiting[sink] or source.recv(CHUNK)
                        if not waiting[sink]:
                            return
                        waiting[sink], is_idle = waiting[sink][sink.send(waiting[sink]) :], False
                for end, other in ((secure, theirs), (theirs, secure)):
                    reads = 0 if waiting[other] else select.POLLIN
                    if events := reads | (select.POLLOUT if waiting[end] else 0):
                        poller.register(end, events)
                if is_idle:
                    poller.poll()

    for end in waiting:
        end.setblocking(False)
    threading.Thread(target=carry, daemon=True).start()
    ours.settimeout(CONNECT_SECONDS)
    return ours
