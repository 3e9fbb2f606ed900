"""Starts a program behind its proxy, and serves its connections while the wrapper lives."""

import json
import os
import resource
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agentflowd.runners.wrapper.network import listeners, variables
from agentflowd.runners.wrapper.network.proxy import Proxy
from agentflowd.runners.wrapper.network.rules import Rules, Target
from agentflowd.runners.wrapper.order import PROXY_PARAMETER, WrapperOrder

# Above the ports that Linux hands out. Always the same, since build tools key caches on variables.
USUAL_PORT = 61080
MOST_CONNECTIONS = 1024  # Further ones wait their turn.


class Gateway:
    """Start `argv` with `env` and `descriptors`, and then call `open`."""

    def __init__(self, order: WrapperOrder) -> None:
        self.argv, self.env = order.argv, order.env
        self.descriptors: list[int] = []
        self._secrets = [secret.lower() for secret in order.secrets or ()]
        self._listeners: list[socket.socket] = []
        self._proxy: Proxy | None = None
        if not order.network:
            return
        rules = Rules(**order.network)
        self._proxy = Proxy(rules, order.env.get("SSL_CERT_FILE"))
        if order.bubblewrap:
            opened = {*rules.ports, *filter(listeners.is_in_use, rules.ports_in_use)}
            port = next(port for port in range(USUAL_PORT, 1 << 16) if port not in opened)
            self._ports = [port, *opened]
            (self._info, info), (held, self._hold) = os.pipe(), os.pipe()
            self.descriptors = [info, held]
            options = ["--unshare-net", "--info-fd", str(info), "--block-fd", str(held)]
        else:
            self._listeners = [listeners.beside()]
            port = self._listeners[0].getsockname()[1]
            options = ["-D", f"{PROXY_PARAMETER}=localhost:{port}"]
        self.argv = [order.argv[0], *options, *order.argv[1:]]
        self.env = variables.through(port, order.env, rules.overruling)

    def open(self) -> None:
        if self.descriptors:
            for descriptor in self.descriptors:
                os.close(descriptor)
            with open(self._info, "rb") as info:
                if not (said := info.read()):
                    return  # Bubblewrap has failed, and says why itself.
            self._listeners = listeners.inside(json.loads(said)["child-pid"], self._ports)
            os.write(self._hold, b"!")
        if self._proxy:
            threading.Thread(target=self._accept, args=(self._proxy,), daemon=True).start()

    @property
    def reached(self) -> list[Target]:
        return self._harmless(self._proxy.reached) if self._proxy else []

    @property
    def denied(self) -> list[Target]:
        return self._harmless(self._proxy.denied) if self._proxy else []

    def _harmless(self, targets: dict[Target, None]) -> list[Target]:
        """These go into the journal, and a program can put anything in a name."""
        return [t for t in list(targets) if not any(secret in t.host for secret in self._secrets)]

    def _accept(self, proxy: Proxy) -> None:
        _allow_descriptors(4 * MOST_CONNECTIONS)
        turns = threading.Semaphore(MOST_CONNECTIONS)
        by_descriptor = {listener.fileno(): listener for listener in self._listeners}
        poller = select.poll()
        for descriptor in by_descriptor:
            poller.register(descriptor, select.POLLIN)

        def serve(handle: Callable[[socket.socket], None], client: socket.socket) -> None:
            try:
                with client, suppress(OSError, RuntimeError):
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    handle(client)
            finally:
                turns.release()

        while True:
            for descriptor, _ in poller.poll():
                listener = by_descriptor[descriptor]
                handle = proxy.answer if listener is self._listeners[0] else proxy.forward
                turns.acquire()
                try:
                    client, _ = listener.accept()
                    threading.Thread(target=serve, args=(handle, client), daemon=True).start()
                except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                    turns.release()
                    time.sleep(0.05)


def _allow_descriptors(wanted: int) -> None:
    """The program has started by now, and keeps the limit that it was given."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard)
        )
