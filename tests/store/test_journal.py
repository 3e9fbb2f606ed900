import errno
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentflowd import durable
from agentflowd.core.common import Refusal
from agentflowd.core.model.events.tasks import Guided
from agentflowd.store import journal, ledger, records, snapshots
from agentflowd.store.disk import Disk
from tests.store.journals import Book

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_syncs")]
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
commits = st.lists(st.lists(st.text(min_size=1), min_size=1, max_size=4), min_size=1, max_size=8)


class SameThread(Disk):
    async def run(self, call):
        return call()


def reopen(folder):
    return Book.open(folder, SameThread())


async def written(folder, *commits):
    book = await reopen(folder)
    for notes in commits:
        await book.commit(*notes)
    return book


async def damage_in(folder):
    with pytest.raises(Refusal) as caught:
        await reopen(folder)
    assert caught.value.reason == "journal-damaged"
    return caught.value.message


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 600)


@pytest.mark.parametrize("padding", [b"", b"\0" * 4096], ids=["bare", "nul-padded"])
@pytest.mark.sample("nul-padded")
async def test_a_last_commit_cut_at_any_byte_is_set_aside_and_the_rest_replays(tmp_path, padding):
    book = await written(tmp_path, ["one"], ["two"])
    [path] = book.segments
    acknowledged = path.stat().st_size
    await book.commit("half", "other half")
    whole = path.read_bytes()

    for length in range(acknowledged, len(whole)):
        path.write_bytes(whole[:length] + padding)
        book = await reopen(tmp_path)
        assert book.notes == ["one", "two"]
        if tail := whole[acknowledged:length] + padding:
            assert path.with_suffix(".torn-3").read_bytes() == tail
        await book.commit("three")

        assert (await reopen(tmp_path)).notes == ["one", "two", "three"]


async def test_padding_after_a_whole_commit_loses_nothing(tmp_path):
    [path] = (await written(tmp_path, ["one"])).segments
    path.write_bytes(path.read_bytes() + b"\0" * 100)

    await (await reopen(tmp_path)).commit("two")

    assert (await reopen(tmp_path)).notes == ["one", "two"]


@pytest.mark.parametrize("left", [0, 20])
async def test_a_segment_cut_in_its_first_record_is_begun_again(tmp_path, small_segments, left):
    book = await written(tmp_path, ["one", "two", "three"], ["torn"])
    book.segments[1].write_bytes(book.segments[1].read_bytes()[:left])

    await (await reopen(tmp_path)).commit("four")

    assert (await reopen(tmp_path)).notes == ["one", "two", "three", "four"]


async def test_any_changed_byte_before_the_last_line_names_its_file_and_line(tmp_path):
    book = await written(tmp_path, ["one", "two"], ["three"])
    await book.ledger.checkpoint(book.root)  # A snapshot must not hide it.
    [path] = book.segments
    whole = path.read_bytes()

    for place in range(whole.rindex(b"\n", 0, -1) + 1):
        damaged = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        path.write_bytes(damaged)
        line = whole.count(b"\n", 0, place) + 1

        assert f"{path}, line {line}:" in await damage_in(tmp_path)
        assert path.read_bytes() == damaged


@with_fixtures
@given(commits, st.integers(0, 8))
async def test_whatever_was_committed_replays_and_streams(monkeypatch, commits, snapshot_gap):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 600)
    monkeypatch.setattr(ledger, "FEWEST_EVENTS_PER_SNAPSHOT", snapshot_gap)
    notes = [note for commit in commits for note in commit]
    with tempfile.TemporaryDirectory() as folder:
        await written(Path(folder), *commits)

        book = await reopen(Path(folder))

        assert book.notes == notes
        for step in (1, 3, 100):
            streamed = []
            while (after := len(streamed) + 1) < book.seq:
                streamed += await book.ledger.read(after, min(after + step, book.seq))
            assert [record.event.text for record in streamed] == notes


@with_fixtures
@given(commits, st.data())
async def test_a_mangled_journal_is_refused_or_gives_whole_earlier_commits(
    small_segments, commits, data
):
    with tempfile.TemporaryDirectory() as folder:
        book = await written(Path(folder), *commits)
        path = data.draw(st.sampled_from(book.segments))
        whole = path.read_bytes()
        start = data.draw(st.integers(0, len(whole)))
        end = data.draw(st.integers(start, len(whole)))
        filling = data.draw(st.binary() | st.sampled_from(whole.splitlines(keepends=True)))
        path.write_bytes(whole[:start] + filling + whole[end:])

        try:
            notes = (await reopen(Path(folder))).notes
        except Refusal as refusal:
            assert re.search(r"\d{12}\.jsonl, line [1-9]", refusal.message)
        else:
            prefixes = [[n for c in commits[:k] for n in c] for k in range(len(commits) + 1)]
            assert notes in prefixes
            assert notes == prefixes[-1] or path == book.segments[-1]


@pytest.mark.parametrize("gone", [0, 1])
async def test_a_missing_segment_is_named(tmp_path, small_segments, gone):
    book = await written(tmp_path, *[["one", "two", "three"]] * 3)
    await book.ledger.checkpoint(book.root)
    segments = book.segments
    segments[gone].unlink()

    message = await damage_in(tmp_path)

    assert f"{segments[gone + 1]}, line 1:" in message
    assert f"records {int(segments[gone].stem)} to " in message


async def test_a_snapshot_does_not_hide_damage_in_a_full_segment(tmp_path, small_segments):
    book = await written(tmp_path, *[["one", "two", "three"]] * 3)
    await book.ledger.checkpoint(book.root)
    book.segments[0].write_bytes(book.segments[0].read_bytes().replace(b'"seq":2', b'"seq":22'))

    assert f"{book.segments[0]}, line 2:" in await damage_in(tmp_path)


async def test_prose_is_in_blobs_and_a_lost_blob_is_named(tmp_path):
    book = await written(tmp_path, ["some words"])
    assert b"some words" not in book.segments[0].read_bytes()
    [blob] = [path for path in (tmp_path / "blobs").iterdir() if b"words" in path.read_bytes()]

    blob.write_bytes(b'"other words"')
    assert f"line 2: the journal is damaged: text: the blob {blob}" in await damage_in(tmp_path)
    blob.unlink()
    assert str(blob) in await damage_in(tmp_path)


async def test_a_journal_from_a_later_release_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(records, "FORMAT", 2)
        await written(tmp_path / "format")
    await written(tmp_path / "event", ["one"])
    monkeypatch.delitem(Guided.kinds, Guided.kind)

    for folder in ("format", "event"):
        assert "upgrade" in await damage_in(tmp_path / folder)


async def test_a_commit_whose_sync_fails_is_taken_back(tmp_path, monkeypatch):
    book = await written(tmp_path, ["one"])

    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as failing, pytest.raises(OSError):
        failing.setattr(durable, "sync", fail)
        await book.commit("one")

    assert (await reopen(tmp_path)).notes == ["one"]


async def test_a_snapshot_spares_the_replay_of_what_it_holds(tmp_path, monkeypatch):
    book = await written(tmp_path, ["one"], ["two"])
    await book.ledger.checkpoint(book.root)
    await book.commit("three")
    replayed, replay = [], ledger.replay
    monkeypatch.setattr(ledger, "replay", lambda root, r: replayed.append(r.seq) or replay(root, r))

    assert (await reopen(tmp_path)).notes == ["one", "two", "three"]
    assert replayed == [4]


@with_fixtures
@given(st.data())
async def test_a_mangled_snapshot_changes_nothing(data):
    with tempfile.TemporaryDirectory() as folder:
        book = await written(Path(folder), ["one"])
        await book.ledger.checkpoint(book.root)
        await book.commit("two")
        path = Path(folder, "snapshots", "latest.json")
        whole = path.read_bytes()
        place = data.draw(st.integers(0, whole.index(b"\n")) | st.integers(0, len(whole)))
        filling = data.draw(st.sampled_from([b"1", b"", b"\n"]) | st.binary())
        path.write_bytes(whole[:place] + filling + whole[place + 1 :])

        assert (await reopen(Path(folder))).root == book.root


async def test_a_snapshot_of_another_format_is_passed_over(tmp_path, monkeypatch):
    book = await written(tmp_path, ["one"])
    book.notes.append("what no replay gives")
    await book.ledger.checkpoint(book.root)
    monkeypatch.setattr(snapshots, "FORMAT", snapshots.FORMAT + 1)

    assert (await reopen(tmp_path)).notes == ["one"]
