"""What `attach` is to run, and what its session left."""

from collections.abc import Iterable
from typing import Any, Literal

from agentflowd.core.common import counted, some
from agentflowd.supervisor.operations.attach import Left
from agentflowd.views.base import Said, Spoken


class Attachment(Said, Spoken):
    kind: Literal["pane", "log", "session"]
    root: str
    name: str  # Of the launch, or of the session.
    argv: tuple[str, ...] = ()
    socket: str | None = None  # Of the server that holds the pane.
    order: dict[str, Any] | None = None  # `argv` reads it from a descriptor that is added to it.
    message: str = ""


class Closed(Left, Spoken):
    def lines(self) -> Iterable[str]:
        if self.paths:
            yield f"The work changes {counted(len(self.paths), 'file')}: {some(self.paths)}."
            yield f"It is kept at {self.ref}."
        if self.fault:
            yield self.fault
