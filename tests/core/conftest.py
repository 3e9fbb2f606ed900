import pytest

from agentflowd.store import snapshots
from tests.simulation.by_hand import ByHand


@pytest.fixture
def drive():
    """Starts a plan. Whatever the test then does, its journal must replay to the same state."""
    runs = []

    def start(*tasks, **keys):
        runs.append(ByHand(*tasks, **keys))
        return runs[-1]

    yield start
    for run in runs:
        assert snapshots.encode(run.replayed()) == snapshots.encode(run.root)
