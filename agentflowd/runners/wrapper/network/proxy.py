"""Serves one connection of a run: a tunnel, a plain HTTP request, or an opened port."""

import re
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress

from agentflowd.runners.wrapper.network.messages import CHUNK, Head, HttpReader
from agentflowd.runners.wrapper.network.rules import LOOPBACK, Rules, Target, denial
from agentflowd.runners.wrapper.network.upstream import CONNECT_SECONDS, OwnersProxy

MOST_REACHED, MOST_DENIED = 500, 20
_REQUEST_LINE = re.compile(r"[A-Z-]+ [!-~\xa1-\xff]+ HTTP/1\.[01]")
_URL = re.compile(r"(?i:http)://(?:[^/?#]*@)?([^/?#]*)/?(.*)")


class Denied(Exception):
    pass


class Proxy:
    def __init__(self, rules: Rules, certificates: str | None) -> None:
        self.reached: dict[Target, None] = {}
        self.denied: dict[Target, None] = {}
        self._rules = rules
        self._certificates = certificates

    def forward(self, client: socket.socket) -> None:
        """To the same port of the machine's loopback."""
        with self._dial(Target("localhost", client.getsockname()[1])) as server:
            splice(client, server)

    def answer(self, client: socket.socket) -> None:
        reader = HttpReader(client)
        try:
            head = reader.head()
            method, named, _ = head.start
            if not _REQUEST_LINE.fullmatch(" ".join(head.start)):
                raise ValueError("the request is not HTTP/1")
            if named == "/":
                return _reply(client, "200", "OK", map(denial, list(self.denied)))
            url = None if method == "CONNECT" else _URL.fullmatch(named)
            if method != "CONNECT" and not url:
                raise ValueError("this is a proxy: use CONNECT, or a whole http:// URL")
            target = Target.parse(url[1], 80) if url else Target.parse(named, 443)
            body = reader.body(head)
        except ValueError as error:
            return _refuse(client, "400", str(error))
        try:
            if not self._rules.allows(target):
                raise Denied
            if url:
                server, said = self._request(client, target, head, url, body)
            else:
                server, said = self._connect(self._upstream("https", target), target)
                said = b"HTTP/1.1 200 Connection established\r\n\r\n" + said
        except Denied:
            if len(self.denied) < MOST_DENIED and self._rules.is_remarked(target):
                self.denied[target] = None
            return _refuse(client, "403", denial(target))
        except (OSError, ValueError) as error:
            return _refuse(client, "502", f"could not reach {target}: {error}")
        if self._rules.learns and len(self.reached) < MOST_REACHED:
            self.reached[target] = None
        with server:
            client.sendall(said)
            if not url:
                server.sendall(reader.ahead)
            return splice(client, server, one_way=bool(url))

    def _request(
        self,
        client: socket.socket,
        target: Target,
        head: Head,
        url: re.Match[str],
        body: Iterable[bytes],
    ) -> tuple[socket.socket, bytes]:
        """Send it on, and give the beginning of the response."""
        (method, _, version), path = head.start, f"/{url[2]}"
        fields = [("Host", url[1]), *head.passed_on("host", "expect")]
        upstream = self._upstream("http", target)
        if upstream and upstream.speaks_http:
            server, path = upstream.connect(), f"http://{url[1]}{path}"
            fields += upstream.fields
        else:
            server, _ = self._connect(upstream, target)
        try:
            server.settimeout(None)
            server.sendall(Head([method, path, version], fields).encode())
            if head.values("expect"):
                client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            for part in body:
                with suppress(ConnectionError):  # A server may answer without reading it all.
                    server.sendall(part)
            reader = HttpReader(server)
            while (response := reader.head()).start[1].startswith("1"):
                pass
        except BaseException:
            server.close()
            raise
        return server, Head(response.start, response.passed_on()).encode() + reader.ahead

    def _upstream(self, scheme: str, target: Target) -> OwnersProxy | None:
        url = self._rules.proxy_for(scheme, target)
        return OwnersProxy(url, self._certificates) if url else None

    def _connect(self, upstream: OwnersProxy | None, target: Target) -> tuple[socket.socket, bytes]:
        server, said = upstream.tunnel(target) if upstream else (self._dial(target), b"")
        server.settimeout(None)
        return server, said

    def _dial(self, target: Target) -> socket.socket:
        """Only an address that was judged is dialled, whatever a second look-up would say."""
        addresses = ["::1", "127.0.0.1"]
        if target.host not in LOOPBACK:
            found = socket.getaddrinfo(target.host.encode(), target.port, type=socket.SOCK_STREAM)
            addresses = [str(entry[4][0]) for entry in reversed(found)]
        addresses = [address for address in addresses if self._rules.allows(target, address)]
        if not addresses:
            raise Denied
        while True:
            address = addresses.pop()
            try:
                # A family of addresses that leads nowhere must not use up the client's patience.
                seconds = 2 if addresses else CONNECT_SECONDS
                server = socket.create_connection((address, target.port), seconds)
            except OSError:
                if addresses:
                    continue
                raise
            server.settimeout(None)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return server


def _refuse(client: socket.socket, status: str, why: str) -> None:
    """Of a refused tunnel, most programs show only the first line."""
    why = why.encode("ascii", "replace").decode()
    _reply(client, status, f"agentflowd: {why}", [why])


def _reply(client: socket.socket, status: str, reason: str, lines: Iterable[str]) -> None:
    body = "".join(f"agentflowd: {line}\n" for line in lines).encode()
    fields = [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))]
    head = Head(["HTTP/1.1", status, reason], [*fields, ("Connection", "close")])
    client.sendall(head.encode() + body)
    # Closing with a body unread would reset the connection, and lose the answer.
    client.shutdown(socket.SHUT_WR)
    client.settimeout(CONNECT_SECONDS)
    while client.recv(1 << 16):
        pass


def splice(client: socket.socket, server: socket.socket, *, one_way: bool = False) -> None:
    """Until both have finished. With `one_way`, nothing more of the client's is passed on."""
    sending = threading.Thread(target=_copy, args=(client, server, one_way), daemon=True)
    sending.start()
    _copy(server, client, False)
    sending.join()


def _copy(source: socket.socket, sink: socket.socket, discards: bool) -> None:
    try:
        while received := source.recv(CHUNK):
            if not discards:
                sink.sendall(received)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        # What the sink has sent can still be read, and the other direction ends after it.
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
