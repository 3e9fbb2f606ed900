"""What a terminal multiplexer is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from agentflowd.ports import Site


@dataclass(frozen=True)
class Pane:
    name: str  # As the contract records it.
    show: tuple[str, ...]  # Brings it to the owner's terminal.
    socket: str  # Of the server that holds it.


class Multiplexer(Protocol):
    async def fault(self, site: Site) -> str | None:
        """Why no pane could be opened, with the fix."""

    async def open(self, site: Site, title: str, argv: Sequence[str]) -> Pane:
        """The root's pane with this title. If there is none, a new one runs `argv`."""
