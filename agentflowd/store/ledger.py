"""A root's folder under state/: its journal, its snapshot and its resume proof."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from agentflowd.core.common import Refusal
from agentflowd.core.flow.lease import Resume
from agentflowd.core.model import Root
from agentflowd.core.model.events.root import Approved
from agentflowd.store import snapshots
from agentflowd.store.disk import Disk
from agentflowd.store.journal import Journal
from agentflowd.store.records import Record

FEWEST_EVENTS_PER_SNAPSHOT = 1000
# Replaying an event costs about as much as this much of a snapshot does.
_SNAPSHOT_BYTES_PER_EVENT = 500
_RECORDS_PER_READ = 1000  # The event loop renders them at one go.
_RESUMES: TypeAdapter[list[Resume]] = TypeAdapter(Annotated[list[Resume], Field(min_length=1)])


class DiskLedger:
    def __init__(self, folder: Path, disk: Disk | None = None) -> None:
        self._folder, self._disk = folder, disk or Disk()
        self._journal = Journal(self._disk, folder)
        self._snapshot_seq = self._snapshot_size = 0

    async def load(self) -> tuple[Root | None, int]:
        """The state on disk, and the sequence number of its last event."""
        return await self._disk.run(self._load)

    async def append(self, commits: Sequence[Sequence[Record]], root: Root) -> None:
        """`root` is the state just after these commits. Returns when they are on disk."""
        batch = self._journal.encode(commits)
        # The larger the state, the rarer its snapshot, so their cost per event stays flat.
        gap = max(FEWEST_EVENTS_PER_SNAPSHOT, self._snapshot_size // _SNAPSHOT_BYTES_PER_EVENT)
        snapshot = self._snapshot(root) if batch.end.seq - self._snapshot_seq >= gap else None
        await self._disk.run(partial(self._journal.write, batch))
        if snapshot:
            await self._keep(snapshot)

    async def read(self, after: int, until: int) -> list[Record]:
        """Some of the records after `after`, at least one."""
        return await self._disk.run(partial(self._journal.read, after, until, _RECORDS_PER_READ))

    async def checkpoint(self, root: Root) -> None:
        if self._journal.end.seq > self._snapshot_seq:
            await self._keep(self._snapshot(root))

    async def resumes(self) -> list[Resume]:
        path = self._folder / "resume.key"
        try:
            return _RESUMES.validate_json(await self._disk.run(partial(self._disk.read, path)))
        except (FileNotFoundError, ValidationError):
            raise Refusal(
                "no-proof",
                f"The resume proof {path} is missing or malformed. "
                "If no other daemon should have this root, run `agentflowctl takeover`.",
            ) from None

    async def keep_resumes(self, resumes: list[Resume]) -> None:
        contents = {"resume.key": _RESUMES.dump_json(resumes)}
        await self._disk.run(partial(self._disk.replace, self._folder, contents))

    def _snapshot(self, root: Root) -> bytes:
        content = snapshots.encode(root)
        self._snapshot_seq, self._snapshot_size = self._journal.end.seq, len(content)
        return content

    async def _keep(self, state: bytes) -> None:
        disk, journal = self._disk, self._journal
        await disk.run(partial(snapshots.write, disk, self._folder, state, journal, journal.end))

    def _load(self) -> tuple[Root | None, int]:
        self._journal = Journal(self._disk, self._folder)
        root, start, self._snapshot_size = snapshots.read(self._disk, self._folder, self._journal)
        self._snapshot_seq = start.seq
        for record in self._journal.replay(start):
            root = replay(root, record)
        return root, self._journal.end.seq


def replay(root: Root | None, record: Record) -> Root:
    if root is None:
        assert isinstance(record.event, Approved), "a journal begins with its approval"
        root = record.event.found(record.at)
    record.event.apply(root, record.at)
    return root
