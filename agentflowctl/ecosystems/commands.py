"""What a policy needs to know of a project's tools."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Commands:
    tool: str
    setup: str = ""  # It fetches everything: only what `setup` leaves in a cache is kept.
    verify: str = ""
    shared: tuple[str, ...] = ()
    regenerate: str = ""  # It replaces a task's change to a shared file, so only locks have one.
    readable: tuple[str, ...] = ()  # Dependencies that lie outside the checkout.
