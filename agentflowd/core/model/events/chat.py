"""Events that come from the owner's own chat."""

from typing import Literal

from agentflowd.core.model.chat_records import NativeClaim, Rotation, UsageRecord
from agentflowd.core.model.events import Event
from agentflowd.core.model.state import Root


class NativeRecorded(Event):
    """The claim as it now stands."""

    task: str
    step: Literal["claimed", "approved", "observed", "accepted"]
    claim: NativeClaim

    def apply(self, root: Root, at: float) -> None:
        root.tasks[self.task].native = self.claim
        if self.step == "claimed":
            root.stir()
        elif self.step == "approved" and (terms := self.claim.terms):
            root.note(self.task, f"Native work from {terms.base} approved by {terms.decision}.")
        elif self.step == "accepted" and (receipt := self.claim.receipt):
            root.note(self.task, f"Native head {receipt.head} received: {receipt.result_digest}.")


class Rotated(Event):
    rotation: Rotation

    def apply(self, root: Root, at: float) -> None:
        root.rotation = self.rotation


class UsageRecorded(Event):
    record: UsageRecord

    def apply(self, root: Root, at: float) -> None:
        root.usage_records.append(self.record)
