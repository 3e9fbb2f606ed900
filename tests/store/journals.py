"""Small journals on the real disk."""

from agentflowd.core.model.events.tasks import Guided
from agentflowd.core.owner import approval
from agentflowd.store.ledger import DiskLedger, replay
from agentflowd.store.records import Record
from tests.simulation import plans

FOUNDING = approval.first(plans.approval("0" * 40, [plans.task("a")]))


class Book:
    """An open ledger whose events are notes, so that its state lists all that was replayed."""

    def __init__(self, folder, ledger, root, seq):
        self.folder, self.ledger, self.root, self.seq = folder, ledger, root, seq

    @classmethod
    async def open(cls, folder, disk=None):
        ledger = DiskLedger(folder, disk)
        book = cls(folder, ledger, *await ledger.load())
        if not book.root:
            await book.append([FOUNDING])
        return book

    @property
    def notes(self):
        return self.root.tasks["a"].guidance

    @property
    def segments(self):
        return sorted((self.folder / "journal").glob("*.jsonl"))

    async def commit(self, *notes):
        await self.append([Guided(task="a", text=note) for note in notes])

    async def append(self, events):
        records = [Record(seq, 1.5, 1, event) for seq, event in enumerate(events, self.seq + 1)]
        for record in records:
            self.root = replay(self.root, record)
        await self.ledger.append([records], self.root)
        self.seq += len(records)
