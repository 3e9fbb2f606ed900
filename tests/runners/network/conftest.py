import pytest

from tests.runners.conftest import rig
from tests.runners.network.servers import ELSEWHERE, Authority, Internet, Origin
from tests.support.tools import missing, system_tool

__all__ = ["rig"]


@pytest.fixture
async def limited(rig):
    """A runner whose runs have a network of their own."""
    system_tool("curl")
    await rig.confine("bubblewrap")
    if not (await rig.machine.sandbox("bubblewrap")).limits_network:
        missing("this bubblewrap cannot make a network namespace")
    return rig


@pytest.fixture
def service():
    with Origin() as server:
        yield server


@pytest.fixture
def remote():
    with Origin(ELSEWHERE) as server:
        yield server


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def internet(service, authority, monkeypatch):
    """Every name leads to `service`, through the owner's proxy."""
    with Internet(service, authority) as proxy:
        for name, value in ({"ALL_PROXY": proxy.url} | authority.variables).items():
            monkeypatch.setenv(name, value)
        yield proxy
