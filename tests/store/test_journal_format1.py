import json
import shutil

import pytest

from agentflowd.core.proof import words
from agentflowd.store.ledger import DiskLedger
from tests.store.format1 import ROOTS, summary, unpack


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["one", "two", "three"])
async def test_a_root_of_format_1_opens_alike_with_and_without_its_snapshot(tmp_path, name):
    unpack(ROOTS / name, tmp_path)

    with_snapshot = await DiskLedger(tmp_path).load()
    shutil.rmtree(tmp_path / "snapshots")
    replayed = await DiskLedger(tmp_path).load()

    assert summary(*replayed) == json.loads((ROOTS / name / "expected.json").read_text())
    assert with_snapshot == replayed, "a replay now gives another state: raise snapshots.FORMAT"


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["one", "two", "three"])
async def test_a_pass_that_was_never_tried_without_the_work_is_not_called_proven(tmp_path, name):
    unpack(ROOTS / name, tmp_path)

    root, _ = await DiskLedger(tmp_path).load()

    assert "passed" in words.tally(root) and "proven" not in words.tally(root)
