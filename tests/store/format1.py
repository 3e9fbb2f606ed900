"""The checked-in roots of format 1. `python -m tests.store.format1` writes them anew.

They come from the simulation, so they hold nothing of the machine that wrote them. Once a release
has written this format, they must open for ever: add roots, and replace none.
"""

import json
import shutil
from pathlib import Path

from agentflowd.core.common import digest
from agentflowd.store import journal

ROOTS = Path(__file__).with_name("format-1")
SEGMENT = "000000000001.jsonl"


def summary(root, seq):
    """What any later release must still read from the journal."""
    return {
        "seq": seq,
        "phase": root.phase,
        "epoch": root.epoch,
        "tip": root.tip,
        "budget": [root.spent, root.cap],
        "tasks": {task.id: [task.stage.name, *task.landed] for task in root.tasks.values()},
        "launches": {launch.id: launch.outcome for launch in root.launches.values()},
    }


def unpack(kept, folder):
    """Lay a root out as a home has it. Its blobs are kept one a line, to spare the repository."""
    for name in ("journal", "snapshots", "blobs"):
        (folder / name).mkdir()
    shutil.copy(kept / SEGMENT, folder / "journal")
    shutil.copy(kept / "latest.json", folder / "snapshots")
    for blob in (kept / "blobs.jsonl").read_bytes().splitlines():
        (folder / "blobs" / digest(blob).removeprefix("sha256:")).write_bytes(blob)


def regenerate():
    """Of many stories, keep the three that together have the most kinds of event."""
    from tests.simulation.story import storm_then_calm
    from tests.simulation.world import FOLDER, Simulation

    runs = (Simulation(seed, journal.SEGMENT_BYTES).run(storm_then_calm) for seed in range(400))
    stories = [run for run in runs if 60 < len(run.judge.records) < 250]
    covered = set()

    def new_kinds(story):
        return {record.event.kind for record in story.judge.records} - covered

    shutil.rmtree(ROOTS, ignore_errors=True)
    for name in ("one", "two", "three"):
        story = max(stories, key=lambda story: len(new_kinds(story)))
        covered |= new_kinds(story)
        kept, disk = ROOTS / name, story.drive.folders
        kept.mkdir(parents=True)
        (kept / SEGMENT).write_bytes(disk[FOLDER / "journal"][SEGMENT])
        (kept / "latest.json").write_bytes(disk[FOLDER / "snapshots"]["latest.json"])
        (kept / "blobs.jsonl").write_bytes(b"\n".join(disk[FOLDER / "blobs"].values()) + b"\n")
        expected = summary(story.root, len(story.judge.records))
        (kept / "expected.json").write_text(json.dumps(expected) + "\n")
    print(f"{ROOTS} has {len(covered)} kinds of event.")


if __name__ == "__main__":
    regenerate()
