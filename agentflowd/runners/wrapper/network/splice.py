"""Copies between two sockets, in both directions at once."""

import socket
import threading
from contextlib import suppress

from agentflowd.runners.wrapper.network.messages import CHUNK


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
