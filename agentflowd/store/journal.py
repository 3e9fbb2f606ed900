"""A root's append-only journal, in segments named after their first sequence number."""

import os
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentflowd.core.base import Refusal, Value, digest
from agentflowd.store import files, records
from agentflowd.store.blobs import Blobs
from agentflowd.store.records import Record

SEGMENT_BYTES = 4 << 20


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
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "journal"
        self._blobs = Blobs(folder / "blobs")
        self.end = Position()  # Of what has been encoded; the disk may be behind.

    def replay(self, start: Position) -> Iterator[Record]:
        """Every whole commit after `start`. A torn tail is set aside; other damage is refused."""
        self.end, seal = start, start.hash
        segments = [first for first in self._segments() if first >= start.segment]
        for first in segments:
            path = self._path(first)
            offset = start.offset if first == start.segment else 0
            with path.open("rb") as file:
                file.seek(offset)
                commit: list[Record] = []
                for line in file:
                    seq = self.end.seq + len(commit) + 1
                    if first == segments[-1] and not records.is_sealed(line) and not file.peek(1):
                        break
                    try:
                        fields = records.verify(line, seal)
                        commit.append(records.decode(fields, self._blobs))
                    except (ValueError, OSError) as error:
                        raise _damage(path, seq - first + 1, str(error)) from None
                    seal, offset = fields["hash"], offset + len(line)
                    if not fields.get("more"):
                        yield from commit
                        commit = []
                        self.end = Position(seq=seq, hash=seal, segment=first, offset=offset)
        if segments:
            self._set_tail_aside(segments[-1])

    def fingerprint(self, position: Position) -> str:
        """Changes when anything up to there is edited, so that no snapshot hides damage.

        Reading every full segment would make a start slower with each; their metadata must do.
        """
        sealed = (
            self._path(first).stat() for first in self._segments() if first < position.segment
        )
        with self._path(position.segment).open("rb") as file:
            checksum = zlib.crc32(file.read(position.offset))
        return digest(repr([checksum, *((found.st_size, found.st_mtime_ns) for found in sealed)]))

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
        starts_segment = batch.end.offset == len(batch.lines)
        if starts_segment:
            files.make_folder(self._folder)
        with self._path(batch.end.segment).open("ab") as file:
            file.write(batch.lines)
            file.flush()
            files.sync(file.fileno())
        if starts_segment:
            files.sync_folder(self._folder)

    def read(self, after: int, until: int, most: int) -> list[Record]:
        """Up to `most` records that follow `after`, from one segment, for those who watch."""
        segments = self._segments()
        first = segments[bisect_right(segments, after + 1) - 1]
        lines = self._path(first).read_bytes().split(b"\n", after + 1 - first + most)
        wanted = lines[after + 1 - first : -1][: min(most, until - after)]
        return [records.decode(records.read(line), self._blobs) for line in wanted]

    def _set_tail_aside(self, last: int) -> None:
        path, good = self._path(last), self.end.offset if self.end.segment == last else 0
        with path.open("r+b") as file:
            file.seek(good)
            if tail := file.read():
                # First cut, then keep: a full disk has no room for the copy.
                file.truncate(good)
                path.with_suffix(f".torn-{self.end.seq}").write_bytes(tail)
            files.sync(file.fileno())  # What was replayed may have been only in the page cache.
        if not good:
            path.unlink()

    def _segments(self) -> list[int]:
        names = os.listdir(self._folder) if self._folder.is_dir() else ()
        stems = (name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl"))
        return sorted(int(stem) for stem in stems if stem.isdigit())

    def _path(self, first: int) -> Path:
        return self._folder / f"{first:012}.jsonl"


def _damage(path: Path, line: int, cause: str) -> Refusal:
    return Refusal(
        "journal-damaged",
        f"{path}, line {line}: the journal is damaged: {cause}. Restore it from a backup and run "
        "`agentflowctl recheck`, or retire the root with `agentflowctl clean`.",
    )
