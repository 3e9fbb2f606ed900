import pytest

from agentflowd.store import snapshots
from tests.proof.driver import Driver


@pytest.fixture
def drive():
    """Starts a plan. Whatever the test then does, its journal must replay to the same state."""
    drivers = []

    def start(*tasks, **keys):
        drivers.append(Driver(*tasks, **keys))
        return drivers[-1]

    yield start
    for driver in drivers:
        assert snapshots.encode(driver.replayed()) == snapshots.encode(driver.root)
