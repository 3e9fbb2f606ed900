import anyio
import pytest

from agentflowd.core.model import CommandRun, Phase
from agentflowd.core.model.facts import Trouble
from tests.simulation.night import Night
from tests.simulation.owner import Owner
from tests.simulation.plans import task


def test_a_night_is_divided_without_remainder_across_a_restart():
    async def eventful(night):
        night.machine.troubles["claude"] = (
            Trouble(kind="usage-limit", resets_at=(reset := night.clock.now() + 1000)),
            reset,
        )
        await night.until(lambda: night.root.tasks["a"].landed)
        await Owner(night).pause()
        await anyio.sleep(300)
        night.life.die()
        await anyio.sleep(300)
        await Owner(night).start()
        await night.rest()

    night = Night(task("a"), task("b", needs=["a"]), task("c", needs=["b"]), setup="make")
    night.outcomes["true"] = CommandRun(status=0, setup_seconds=2)
    root = night.tell(eventful).root

    spent = root.time_spent
    assert root.phase is Phase.GOAL_COMPLETE
    assert sum(spent.values()) == pytest.approx(root.finished_at - root.started_at, abs=0.01)
    assert spent["setup"] == pytest.approx(2, abs=0.01)
    assert spent["provider"] > 900 and 550 < spent["owner"] < 610
    assert spent["agents"] > 60 and spent["checks"] > spent["daemon"] > 0


def test_time_is_recorded_only_in_commits_that_are_written_anyway():
    night, commits = Night(task("a"), task("b", needs=["a"])), []
    writing = night.judge.writing
    night.judge.writing = lambda some: (commits.extend(some), writing(some))
    night.tell()

    kinds = [{record.event.kind for record in commit} for commit in commits]
    assert any("time-spent" in each for each in kinds) and {"time-spent"} not in kinds
