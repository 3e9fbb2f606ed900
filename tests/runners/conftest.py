from dataclasses import replace

import pytest

from agentflowd.runners.machine import Machine
from tests.runners.rig import Rig
from tests.support.tools import missing


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    (tmp_path / "owner").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "owner"))
    rig = Rig(tmp_path)
    async with Machine(rig.home) as machine:
        rig.open(machine)
        yield rig
        await rig.runner.clean()


@pytest.fixture(params=["bubblewrap", "landlock"])
async def confined(rig, request):
    await rig.confine(request.param)
    return rig


@pytest.fixture(params=["overlays", "copies", "landlock"])
async def lending(rig, request):
    """In each of the ways in which a layer reaches a run."""
    await rig.confine("landlock" if request.param == "landlock" else "bubblewrap")
    backend = await rig.machine.sandbox(rig.mode)
    if request.param == "copies":
        rig.machine._sandboxes[rig.mode] = replace(backend, overlays=False)
    elif request.param == "overlays" and not backend.overlays:
        missing("bubblewrap 0.10 or later, for overlays")
    return rig
