from contextlib import asynccontextmanager

import anyio
import pytest

from agentflowd.supervisor.check_slots import CheckSlots, Claim, Line
from tests.simulation.clock import VirtualLoop

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio", {"loop_factory": VirtualLoop}


class Load:
    cores, idle, looks = 4, 0, 0

    def idle_cores(self):
        self.looks += 1
        return self.idle


@asynccontextmanager
async def holding(line, number, *, can_wait=False):
    async def hold():
        async with line.slot(Claim(0, lambda: can_wait)):
            await anyio.Event().wait()

    async with anyio.create_task_group() as tasks:
        for _ in range(number):
            tasks.start_soon(hold)
        await anyio.sleep(5)
        yield
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize(
    ("limit", "idle", "running"), [(None, 0, 2), (None, 1, 8), (5, 0, 5), (1, 4, 1)]
)
async def test_more_than_a_couple_need_idle_cores_or_a_limit(limit, idle, running):
    load = Load()
    load.idle, line = idle, Line(CheckSlots(load), lambda: limit)
    async with holding(line, 20):
        assert len(line.running) == running


async def test_roots_share_the_couple_and_none_is_shut_out():
    slots = CheckSlots(Load())
    one, other = Line(slots, lambda: None), Line(slots, lambda: None)
    async with holding(one, 5), holding(other, 5):
        assert (len(one.running), len(other.running)) == (2, 1)


async def test_runs_that_can_wait_leave_the_couple_to_those_that_cannot():
    line = Line(CheckSlots(Load()), lambda: None)
    async with holding(line, 3, can_wait=True):
        assert len(line.running) == 1
        async with holding(line, 2):
            assert len(line.running) == 3


async def test_the_load_is_not_looked_at_while_nobody_waits():
    line = Line(CheckSlots(load := Load()), lambda: None)
    async with holding(line, 2):
        assert load.looks == 0
        async with holding(line, 1):
            assert load.looks
        looks = load.looks
        await anyio.sleep(60)
        assert load.looks == looks
