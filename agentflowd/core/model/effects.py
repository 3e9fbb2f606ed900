"""What the state asks of the outside world.

An effect is its own key. It stays due until its outcome is committed, so after a crash it is simply
found due again; one that is no longer due is cancelled, and its outcome counts for nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

from agentflowd.core.model.facts import Entry, Notice


@dataclass_transform(frozen_default=True)
class Effect:
    is_work: ClassVar[bool] = True  # A root with work due has not halted.
    recurs: ClassVar[bool] = False  # Its outcome may change nothing; it then simply runs again.

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    def __str__(self) -> str:
        subject = getattr(self, "task", None) or getattr(self, "launch", "")
        return f"{type(self).__name__} {subject}".strip()


Effects = Iterator[Effect]


class OpenBranch(Effect):
    tip: str


class Preflight(Effect):
    revision: int


class SeekHosts(Effect):
    revision: int


class SetUpBase(Effect):
    revision: int


class Baseline(Effect):
    revision: int


class Claim(Effect):
    task: str
    actor: str


class Prepare(Effect):
    launch: str
    revision: int


class Run(Effect):
    launch: str
    run: int
    stopping: bool


class Collect(Effect):
    launch: str


class Draft(Effect):
    task: str


class CheckWork(Effect):
    task: str
    commit: str


class TryBase(Effect):
    """Runs a task's checks on its base, with which its work will be compared. It never ends."""

    is_work = False
    task: str
    base: str
    revision: int


class VerifyAhead(Effect):
    """Runs the `verify` that the merge queue will ask for. It never ends."""

    is_work = False
    task: str
    commit: str
    revision: int


class WeighReview(Effect):
    task: str
    commit: str


class Integrate(Effect):
    tasks: tuple[str, ...]
    tip: str
    revision: int


class Advance(Effect):
    tip: str
    head: str


class FinalCheck(Effect):
    tip: str
    interventions: int


class RecordInGraph(Effect):
    entry: Entry


class Survey(Effect):
    keys_issued: int
    interventions: int


class KeepClaims(Effect):
    is_work, recurs = False, True


class Wake(Effect):
    at: float


class AwaitLogin(Effect):
    is_work = False
    topic: str


class Notify(Effect):
    is_work = False
    notice: Notice
