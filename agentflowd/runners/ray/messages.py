"""What the daemon and its driver say to each other.

The daemon sends `(number, verb, arguments)`, and `(number, None, ())` to cancel. The driver answers
with any number of `(number, value)`, and then with `END` or an exception as the value.
"""

import pickle
import struct
from typing import NamedTuple

from agentflowd.ports import Unavailable

LENGTH = struct.Struct("!Q")
END = StopAsyncIteration


class NodeGone(Unavailable):
    """Ray has declared the node dead. It never takes a node back under the same id."""


class Place(NamedTuple):
    """One controller's share of one node."""

    node: str
    controller: str


def frame(*message: object) -> bytes:
    body = pickle.dumps(message)
    return LENGTH.pack(len(body)) + body
