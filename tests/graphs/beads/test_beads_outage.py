"""Beads fails or hangs for half an hour. All is real but the clock, which leaps."""

import time

import anyio
import pytest

from agentflowd.core.flow import phases
from agentflowd.core.model import Phase
from agentflowd.places import Home
from agentflowd.supervisor.concurrently import Signal
from agentflowd.supervisor.operations import approve
from agentflowd.supervisor.operations import beads as operations
from agentflowd.supervisor.real_world import real_world
from agentflowd.supervisor.roots import open_roots
from agentflowd.views.status import root_status

pytestmark = pytest.mark.anyio

DEADLINE = "agentflowd.graphs.beads.bd.DEADLINE"


class LeapingClock:
    def __init__(self):
        self.ahead, self._leapt = 0, Signal()

    def now(self):
        return time.time() + self.ahead

    def leap(self, seconds):
        self.ahead += seconds
        self._leapt.fire()

    async def sleep_until(self, moment):
        while (left := moment - self.now()) > 0:
            with anyio.move_on_after(left):
                await self._leapt.next().wait()


async def eventually(condition):
    with anyio.fail_after(120):
        while not condition():
            await anyio.sleep(0.01)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [("echo database is locked >&2; exit 1", "is locked"), ("exec sleep 600", "no answer")],
)
@pytest.mark.thorough
async def test_launches_stay_bounded_status_answers_and_work_resumes(
    own_beads, monkeypatch, fault, complaint
):
    project, bd = own_beads.project, own_beads.bd
    monkeypatch.setenv("HOME", project.daemon.env["HOME"])
    project.policy(max_workers=1)
    first = own_beads.add("a", work="signal began; await go; echo a > a.txt")
    own_beads.add("b", f"--deps={first}")
    own_beads.add("c", "--priority=4")
    async with real_world(Home(project.daemon.home)) as world, open_roots(world) as roots:
        clock = world.clock = LeapingClock()
        folder = str(project.repo.path)
        async with operations.proposed(roots, folder, own_beads.root, bd.path, None) as proposal:
            supervisor = await approve.approve(roots, proposal, "owner")
        await supervisor.command(phases.start)
        await eventually((project.signals / "began").exists)

        with monkeypatch.context() as outage:
            if "sleep" in fault:
                outage.setattr(DEADLINE, 0.05)
            bd.behave(fault)
            project.signal("go")
            await eventually(lambda: supervisor.root.tasks["a"].stage.name == "queued")
            for _ in range(6):
                calls = len(bd.calls)
                while len(bd.calls) == calls:
                    clock.leap(300)
                    await anyio.sleep(0.1)
            status = await root_status(supervisor, name_root=False)
            bd.behave()

        assert (status.state, status.requests) == (Phase.RUNNING, [])
        assert status.completion_audit.status == "unavailable"
        assert complaint in " ".join(status.faults)
        assert len(supervisor.root.launches) == 2  # `a`, and `c`, whose claim is unconfirmed.
        assert supervisor.root.tasks["c"].stage.name == "claiming"

        def is_complete():
            clock.leap(1 if supervisor.faults else 0)
            return supervisor.phase is Phase.GOAL_COMPLETE and not supervisor.root.outbox

        await eventually(is_complete)
        assert supervisor.root.spent == 3
    assert bd.show(own_beads.root)["status"] == "closed"
