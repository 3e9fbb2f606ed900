"""Panes in which a person sees a launch's output. A pane owns nothing: it only follows the log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from agentflowd.ports import Site


@dataclass(frozen=True)
class Pane:
    name: str  # As the contract records it.
    show: tuple[str, ...]  # Brings it to the owner's terminal.
    socket: str  # Of the server that holds it.
