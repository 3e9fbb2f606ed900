import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.graphs.database import dolt_stand_in
from tests.graphs.tracker import Tracker
from tests.support.tools import scratch_tool


@pytest.fixture(scope="package")
def new_database():
    version = subprocess.check_output([scratch_tool("bd"), "--version"], env={}, text=True)
    if " 0." not in version:
        yield lambda: ["--non-interactive"]  # From 1.0 the database is embedded.
        return
    # pytest's own folders can be too deep for a socket.
    with tempfile.TemporaryDirectory() as folder, dolt_stand_in(Path(folder)) as make:
        yield make


@pytest.fixture
def bd(tmp_path, new_database, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    subprocess.run(["git", "init", "-q", tmp_path / "checkout"], check=True)
    return Tracker(tmp_path / "checkout", tmp_path / "beads", new_database())


@pytest.fixture
def root(bd):
    """An epic whose second task, `.2`, needs its first, `.1`."""
    root = bd.create("Goal", "--type=epic")
    bd.create("Second", f"--deps={bd.create('First', parent=root)}", parent=root)
    return root
