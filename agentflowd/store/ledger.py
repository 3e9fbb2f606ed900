"""A root's folder under state/: its journal, its snapshot and its resume proof."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Protocol

from anyio import to_thread
from pydantic import Field, TypeAdapter, ValidationError

from agentflowd.core.base import Refusal
from agentflowd.core.events.root import Approved
from agentflowd.core.lease import Resume
from agentflowd.core.state import Root
from agentflowd.store import files, snapshots
from agentflowd.store.journal import Journal
from agentflowd.store.records import Record

_FEWEST_EVENTS_PER_SNAPSHOT = 1000
# Replaying an event costs about as much as this much of a snapshot does.
_SNAPSHOT_BYTES_PER_EVENT = 500
_RESUMES: TypeAdapter[list[Resume]] = TypeAdapter(Annotated[list[Resume], Field(min_length=1)])


class Ledger(Protocol):
    async def load(self) -> tuple[Root | None, int]:
        """The state on disk, and the sequence number of its last event."""

    async def append(self, commits: Sequence[Sequence[Record]], root: Root) -> None:
        """`root` is the state just after these commits. Returns when they are on disk."""

    async def read(self, after: int, until: int) -> list[Record]:
        """Some of the records after `after`, at least one."""

    async def checkpoint(self, root: Root) -> None: ...

    def resumes(self) -> list[Resume]: ...

    def keep_resumes(self, resumes: list[Resume]) -> None: ...


class DiskLedger:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._journal = Journal(folder)
        self._snapshot_seq = self._snapshot_size = 0

    async def load(self) -> tuple[Root | None, int]:
        return await to_thread.run_sync(self._load)

    async def append(self, commits: Sequence[Sequence[Record]], root: Root) -> None:
        batch = self._journal.encode(commits)
        # The larger the state, the rarer its snapshot, so their cost per event stays flat.
        gap = max(_FEWEST_EVENTS_PER_SNAPSHOT, self._snapshot_size // _SNAPSHOT_BYTES_PER_EVENT)
        snapshot = self._snapshot(root) if batch.end.seq - self._snapshot_seq >= gap else None
        await to_thread.run_sync(self._journal.write, batch)
        if snapshot:
            await self._keep(snapshot)

    async def read(self, after: int, until: int) -> list[Record]:
        return await to_thread.run_sync(self._journal.read, after, until, 5000)

    async def checkpoint(self, root: Root) -> None:
        if self._journal.end.seq > self._snapshot_seq:
            await self._keep(self._snapshot(root))

    def resumes(self) -> list[Resume]:
        path = self._folder / "resume.key"
        try:
            return _RESUMES.validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            raise Refusal(
                "no-proof",
                f"The resume proof {path} is missing or malformed. "
                "If no other daemon should have this root, run `agentflowctl takeover`.",
            ) from None

    def keep_resumes(self, resumes: list[Resume]) -> None:
        files.replace(self._folder / "resume.key", _RESUMES.dump_json(resumes))

    def _snapshot(self, root: Root) -> bytes:
        content = snapshots.encode(root)
        self._snapshot_seq, self._snapshot_size = self._journal.end.seq, len(content)
        return content

    async def _keep(self, state: bytes) -> None:
        await to_thread.run_sync(
            snapshots.write, self._folder, state, self._journal, self._journal.end
        )

    def _load(self) -> tuple[Root | None, int]:
        self._journal = Journal(self._folder)
        root, start, self._snapshot_size = snapshots.read(self._folder, self._journal)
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
