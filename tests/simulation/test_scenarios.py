"""Long waits, which only a virtual clock makes quick."""

import asyncio

import anyio
import pytest

from agentflowd.core.model import Phase
from agentflowd.core.model.facts import Trouble
from tests.simulation import plans, story
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.owner import Owner
from tests.simulation.world import Simulation

LIMITED = ("a", "b", "c")


async def until(condition):
    with anyio.fail_after(HOUR):
        while not condition():
            await anyio.sleep(0.1)


async def begin(simulation, tasks, **options):
    await simulation.approve(plans.approval(simulation.base, tasks), **options)
    await Owner(simulation).start()


def events(simulation, kind):
    return [record for record in simulation.judge.records if record.event.kind == kind]


@pytest.mark.parametrize("gives_reset_time", [True, False])
def test_a_usage_limit_holds_one_provider_across_a_restart_and_costs_nothing(gives_reset_time):
    async def night(simulation):
        machine, reset = simulation.machine, simulation.clock.now() + 5 * HOUR
        trouble = Trouble(kind="usage-limit", resets_at=reset if gives_reset_time else None)
        machine.troubles["claude"] = trouble, reset
        others = [plans.task("d", route="other"), plans.task("e", route="other", needs=["d"])]
        await begin(simulation, [*map(plans.task, LIMITED), *others])
        await anyio.sleep(2 * HOUR)
        simulation.life.die()
        await anyio.sleep(HOUR)

        root = simulation.root
        assert root.phase is Phase.RUNNING and "provider:claude" in root.holds
        assert [task.id for task in root.tasks.values() if task.landed] == ["d", "e"]
        for launch in root.index.live.values():
            machine.seats[launch.id].files[plans.file_of(launch.task)] += "before the reset\n"

        await story.rest(simulation)

        assert (root.phase, root.spent, root.failures) == (Phase.GOAL_COMPLETE, 5, {})
        assert not root.requests_raised
        assert root.finished_at < reset + (20 * MINUTE if gives_reset_time else 1.2 * HOUR)
        for name in LIMITED:
            staged = simulation.repository.files(root.tip)[plans.file_of(name)]
            assert staged.endswith("before the reset\n")
        continued = events(simulation, "launch-continued")
        if gives_reset_time:
            assert len(continued) == 3 and all(record.at >= reset for record in continued)
        else:
            assert len(continued) <= 3 * root.policy.limits.continuations

    Simulation(0).run(night)


@pytest.mark.parametrize("seed", range(4))
def test_a_tracker_that_is_down_for_half_an_hour_costs_no_launch(seed):
    async def outage(simulation):
        owner, tasks = Owner(simulation), [plans.task("a"), plans.task("b", needs=["a"])]
        await begin(simulation, tasks, tracked=True)
        await until(simulation.machine.workers)
        simulation.tracker.down_until = asyncio.get_running_loop().time() + 30 * MINUTE
        await anyio.sleep(29 * MINUTE)

        assert simulation.root.spent == 1
        assert not await owner.look()
        assert not await owner.pause()
        assert not await owner.start()
        await story.rest(simulation)

        assert (simulation.root.phase, simulation.root.spent) == (Phase.GOAL_COMPLETE, 2)

    Simulation(seed).run(outage)


def test_after_a_reboot_each_interrupted_task_continues_once_in_its_worktree():
    async def reboot(simulation):
        machine = simulation.machine
        await begin(simulation, [*map(plans.task, LIMITED)])
        await until(machine.workers)
        interrupted = {worker["launch"] for worker in machine.workers()}
        simulation.clock.jump(8 * HOUR)
        simulation.reboot()
        await story.rest(simulation)

        assert (simulation.root.phase, simulation.root.spent) == (Phase.GOAL_COMPLETE, 3)
        again = [record.event.launch for record in events(simulation, "launch-continued")]
        assert sorted(again) == sorted(interrupted)

    Simulation(0).run(reboot)


def test_a_full_disk_pauses_the_root_until_there_is_room():
    async def full(simulation):
        await begin(simulation, [plans.task("a")])
        await until(simulation.machine.workers)
        simulation.drive.full = True
        await anyio.sleep(HOUR)

        assert simulation.supervisor.phase is Phase.PAUSED
        simulation.drive.full = False
        await story.rest(simulation)

        assert (simulation.root.phase, simulation.root.spent) == (Phase.GOAL_COMPLETE, 1)

    Simulation(0).run(full)


def test_an_event_stream_outlasts_a_takeover():
    async def follow_through(simulation):
        seen = []

        async def follow(supervisor):
            async for records in supervisor.records(0, lambda: not supervisor.at_rest):
                seen.extend(records)

        await begin(simulation, [plans.task("a")])
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(simulation.call, follow)
            await until(simulation.machine.workers)
            await Owner(simulation).take_over()

        assert seen == simulation.judge.records[: len(seen)]
        assert "completed" in [record.event.kind for record in seen]

    Simulation(0).run(follow_through)
