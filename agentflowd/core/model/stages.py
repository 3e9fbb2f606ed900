"""Where a task stands. Each stage carries only what is valid in it.

    Waiting → Claiming → Running → Checking → Reviewing → Queued → Closing → Done
       ↑___________________|__________|__________|__________|   back to the writer

A request parks a task without changing its stage, so answering it resumes the same step.
"""

from typing import Annotated, Literal

from pydantic import Field

from agentflowd.core.common import Value


class Waiting(Value):
    name: Literal["waiting"] = "waiting"


class Drafting(Value):
    """A merge or a revert, which git tries before any agent is asked."""

    name: Literal["drafting"] = "drafting"


class Claiming(Value):
    """The claim is intended, and the graph has yet to confirm it."""

    name: Literal["claiming"] = "claiming"
    launch: str | None  # None: a subagent of the owner's chat does the work.


class Running(Value):
    name: Literal["running"] = "running"
    launch: str


class Native(Value):
    name: Literal["native"] = "native"


class Watching(Value):
    """A gate, waiting for CI."""

    name: Literal["watching"] = "watching"


class Checking(Value):
    name: Literal["checking"] = "checking"


class Reviewing(Value):
    name: Literal["reviewing"] = "reviewing"


class Queued(Value):
    name: Literal["queued"] = "queued"


Disposition = Literal["skipped", "superseded", "removed", "rejected"]


class Closing(Value):
    """The task is finished, and the graph has yet to confirm that."""

    name: Literal["closing"] = "closing"
    entry: str
    disposition: Disposition | None = None


class Done(Value):
    name: Literal["done"] = "done"


class Dropped(Value):
    """Closed by a decision, not by accepted work."""

    name: Literal["dropped"] = "dropped"
    disposition: Disposition


Stage = Annotated[
    Waiting
    | Drafting
    | Claiming
    | Running
    | Native
    | Watching
    | Checking
    | Reviewing
    | Queued
    | Closing
    | Done
    | Dropped,
    Field(discriminator="name"),
]


def is_closed(stage: Stage) -> bool:
    return stage.name in ("done", "dropped")


def is_finished(stage: Stage) -> bool:
    """Closed, or about to be: only the graph's confirmation may be missing."""
    return stage.name in ("closing", "done", "dropped")


def is_under_way(stage: Stage) -> bool:
    return stage.name != "waiting" and not is_finished(stage)


def releases_dependants(stage: Stage) -> bool:
    return isinstance(stage, Done) or (
        isinstance(stage, Dropped) and stage.disposition != "rejected"
    )
