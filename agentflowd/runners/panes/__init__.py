"""Panes in which a person sees a launch's output. A pane owns nothing: it only follows the log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pane:
    name: str  # As the contract records it.
    show: tuple[str, ...]  # Brings it to the owner's terminal.
    socket: str  # Of the server that holds it.
