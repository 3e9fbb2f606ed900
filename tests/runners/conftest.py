import pytest

from agentflowd.runners.machine import Machine
from tests.runners.rig import Rig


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
