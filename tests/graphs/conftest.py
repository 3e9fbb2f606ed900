import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.graphs.database import dolt_stand_in
from tests.graphs.running import BeadsProject
from tests.graphs.tracker import Tracker
from tests.support.daemon import Project, scratch_daemon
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


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, new_database):
    """A module's tests share it, each with a root of its own."""
    folder = tmp_path_factory.mktemp("beads")
    subprocess.run(["git", "init", "-q", folder / "checkout"], check=True)
    return Tracker(folder / "checkout", folder / "beads", new_database())


@pytest.fixture
def bd(workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace.folder))
    workspace.behave()
    (workspace.folder / "calls").write_text("")
    return workspace


@pytest.fixture
def root(bd):
    """An epic whose second task, `.2`, needs its first, `.1`."""
    root = bd.create("Goal", "--type=epic")
    bd.create("Second", f"--deps={bd.create('First', parent=root)}", parent=root)
    return root


@pytest.fixture
def beads(project, new_database):
    return BeadsProject(project, new_database())


@pytest.fixture
def own_beads(own_project, new_database):
    made = BeadsProject(own_project, new_database())
    own_project.daemon.env["PATH"] = made.bd.path
    return made


@pytest.fixture
def elsewhere(tmp_path):
    """Another repository with a daemon of its own, as on a second machine."""
    with scratch_daemon() as daemon:
        yield Project(daemon, tmp_path / "elsewhere")
