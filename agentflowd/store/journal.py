"""A root's append-only journal, in segments named after their first sequence number."""

import io
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json

from agentflowd.core.common import Refusal, Value, digest
from agentflowd.store import records
from agentflowd.store.disk import Disk
from agentflowd.store.records import Blobs, Record

SEGMENT_BYTES = 4 << 20
_MOST_BOOKMARKS = 256


class Position(Value):
    """Just after the record `seq`."""

    seq: int = 0
    hash: str = ""
    segment: int = 1
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Batch:
    """Whole commits, encoded and ready to write."""

    lines: bytes
    blobs: dict[str, bytes]
    end: Position


class Journal:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk, self._folder = disk, folder / "journal"
        self._blobs = Blobs(disk, folder / "blobs")
        # Offsets, by segment and last record read.
        self._bookmarks: dict[tuple[int, int], int] = {}
        self.end = Position()  # Of what has been encoded; the disk may be behind.

    def replay(self, start: Position) -> Iterator[Record]:
        """Every whole commit after `start`. A torn tail is set aside; other damage is refused."""
        self.end = start
        segments = [first for first in self._segments() if first >= start.segment]
        for first in segments:
            if first != self.end.segment:
                if first != self.end.seq + 1:
                    lost = f"records {self.end.seq + 1} to {first - 1} should come before it"
                    raise _damage(self._path(first), 1, lost)
                self.end = Position(seq=self.end.seq, hash=self.end.hash, segment=first)
            yield from self._replay_segment(is_last=first == segments[-1])

    def fingerprint(self, position: Position) -> str:
        """Changes when anything up to there is edited, so that no snapshot hides damage.

        Reading every full segment would make a start slower with each; their metadata must do.
        """
        sealed = [first for first in self._segments() if first < position.segment]
        checksum = zlib.crc32(self._disk.read(self._path(position.segment))[: position.offset])
        return digest(repr([checksum, *(self._disk.stamp(self._path(first)) for first in sealed)]))

    def encode(self, commits: Sequence[Sequence[Record]]) -> Batch:
        lines, seal = [], self.end.hash
        for commit in commits:
            for record in commit:
                line, seal = records.encode(
                    record, seal, self._blobs, more=record is not commit[-1]
                )
                lines.append(line)
        content, end = b"".join(lines), self.end
        segment, offset = (
            (end.seq + 1, 0) if end.offset >= SEGMENT_BYTES else (end.segment, end.offset)
        )
        seq = commits[-1][-1].seq
        self.end = Position(seq=seq, hash=seal, segment=segment, offset=offset + len(content))
        blobs, self._blobs.unwritten = self._blobs.unwritten, {}
        return Batch(content, blobs, self.end)

    def write(self, batch: Batch) -> None:
        """Blocks until the batch is on disk. After an error, only `replay` knows what is."""
        self._blobs.write(batch.blobs)
        path = self._path(batch.end.segment)
        if batch.end.offset == len(batch.lines):
            self._disk.replace(self._folder, {path.name: batch.lines})
        else:
            self._disk.append(path, batch.lines)

    def read(self, after: int, until: int, most: int) -> list[Record]:
        """Up to `most` records that follow `after`, from one segment, for those who watch."""
        segments = self._segments()
        first = segments[bisect_right(segments, after + 1) - 1]
        # Who follows the journal comes back for the next line, and need not read up to it again.
        offset = self._bookmarks.get((first, after), 0)
        skipped = 0 if offset else after + 1 - first
        file = io.BytesIO(self._disk.read(self._path(first), offset))
        found = []
        for seq, line in enumerate(
            islice(file, skipped, skipped + min(most, until - after)), after
        ):
            try:
                found.append(records.decode(from_json(line), self._blobs))
            except (ValueError, LookupError, FileNotFoundError) as error:
                raise _damage(self._path(first), seq + 2 - first, _cause(error)) from None
        if not found:
            raise _damage(self._path(first), after + 2 - first, "the line is gone")
        if len(self._bookmarks) > _MOST_BOOKMARKS:
            self._bookmarks.clear()
        self._bookmarks[first, after + len(found)] = offset + file.tell()
        return found

    def _replay_segment(self, *, is_last: bool) -> Iterator[Record]:
        start = self.end
        path = self._path(start.segment)
        content = self._disk.read(path, start.offset)
        file, seal, number = io.BytesIO(content), start.hash, start.seq + 1 - start.segment
        commit: list[Record] = []
        for line in file:
            number += 1
            if is_last and file.tell() == len(content) and not records.is_sealed(line):
                break
            try:
                fields = records.verify(line, seal)
                commit.append(records.decode(fields, self._blobs))
            except (ValueError, FileNotFoundError) as error:
                raise _damage(path, number, _cause(error)) from None
            seal = fields["hash"]
            if not fields.get("more"):
                yield from commit
                offset, commit = start.offset + file.tell(), []
                self.end = Position(
                    seq=fields["seq"], hash=seal, segment=start.segment, offset=offset
                )
        if is_last:
            self._set_aside(path, content[self.end.offset - start.offset :])
        elif commit:
            raise _damage(path, number + 1, "the rest of its last commit is gone")

    def _set_aside(self, path: Path, tail: bytes) -> None:
        # First cut, then keep: a full disk has no room for the copy.
        self._disk.cut(path, self.end.offset)
        if tail:
            with suppress(OSError):
                self._disk.replace(self._folder, {f"{path.stem}.torn-{self.end.seq}": tail})

    def _segments(self) -> list[int]:
        names = self._disk.names(self._folder)
        stems = (name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl"))
        return sorted(int(stem) for stem in stems if stem.isdigit())

    def _path(self, first: int) -> Path:
        return self._folder / f"{first:012}.jsonl"


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
    return str(error)


def _damage(path: Path, line: int, cause: str) -> Refusal:
    return Refusal(
        "journal-damaged",
        f"{path}, line {line}: the journal is damaged: {cause}. Restore it from a backup and run "
        "`agentflowctl recheck`, or retire the root with `agentflowctl clean`.",
    )
