"""An expiring lease on the root bead, which keeps out a controller on another machine.

A lease is a label, because labels are added and removed one by one: concurrent writers of metadata
lose each other's keys, and the assignee is the owner's. A controller adds its own label and then
looks for a rival's, so of two that race at least one sees the other and withdraws.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from agentflowd.graphs.beads.bd import Bd, unconfirmed
from agentflowd.graphs.beads.bead import Bead
from agentflowd.ports import Clock, Unavailable

TERM = 600.0
_LABEL = re.compile(r"agentflow-lease:(\w+):(\d+):(\w+):(\d+)")


@dataclass(frozen=True)
class Holder:
    journal: str  # The same for every controller that goes on from one journal.
    epoch: int
    nonce: str  # Tells apart two copies of a journal that reached the same epoch.

    def follows(self, other: "Holder") -> bool:
        """A restart or a takeover need not wait for its predecessor's lease to expire."""
        return self.journal == other.journal and self.epoch > other.epoch


@dataclass(frozen=True)
class _Term:
    holder: Holder
    until: int

    @property
    def label(self) -> str:
        holder = self.holder
        return f"agentflow-lease:{holder.journal}:{holder.epoch}:{holder.nonce}:{self.until}"


class Lease:
    def __init__(self, bd: Bd, holder: Holder, clock: Clock) -> None:
        self._bd, self._holder, self._clock = bd, holder, clock

    def refuse_rivals(self, root: Bead) -> None:
        if rivals := self._rivals(root):
            until = datetime.fromtimestamp(max(term.until for term in rivals), UTC)
            raise Unavailable(
                f"Another controller holds {root.id} in Beads. Its lease ends at "
                f"{until:%H:%M:%S} UTC unless it is renewed."
            )

    async def hold(self, root: Bead) -> None:
        """Take the lease, or renew it once half of its term is over."""
        self.refuse_rivals(root)
        now, earlier = self._clock.now(), _terms(root)
        if any(term.holder == self._holder and term.until > now + TERM / 2 for term in earlier):
            return
        ours = _Term(self._holder, int(now + TERM))
        complaint = await self._bd.write(
            "update", root.id, f"--add-label={ours.label}", *_removing(earlier)
        )
        seen = (await self._bd.some([root.id])).get(root.id)
        if seen and self._rivals(seen):
            await self.release(seen)
            self.refuse_rivals(seen)
        if not seen or ours not in _terms(seen):
            raise unconfirmed(f"the lease on {root.id}", complaint)

    async def release(self, root: Bead) -> None:
        """Not read back: a lease that stays behind expires."""
        if ours := [term for term in _terms(root) if self._owns(term)]:
            await self._bd.write("update", root.id, *_removing(ours))

    def _owns(self, term: _Term) -> bool:
        return term.holder == self._holder or self._holder.follows(term.holder)

    def _rivals(self, root: Bead) -> list[_Term]:
        now = self._clock.now()
        return [term for term in _terms(root) if term.until > now and not self._owns(term)]


def _terms(root: Bead) -> list[_Term]:
    found = filter(None, map(_LABEL.fullmatch, root.labels))
    return [_Term(Holder(term[1], int(term[2]), term[3]), int(term[4])) for term in found]


def _removing(terms: list[_Term]) -> list[str]:
    return [f"--remove-label={term.label}" for term in terms]
