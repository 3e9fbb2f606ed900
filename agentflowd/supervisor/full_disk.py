"""Tells the owner of a full disk: the one halt that the journal cannot record."""

import anyio

from agentflowd.core.model.facts import Notice
from agentflowd.ports import is_disk_full
from agentflowd.supervisor.root import Supervisor

_QUIET_SECONDS = 3600  # A disk at its limit fills and frees again and again.


async def run_watched(supervisor: Supervisor) -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_tell, supervisor)
        await supervisor.run()
        tasks.cancel_scope.cancel()


async def _tell(supervisor: Supervisor) -> None:
    def is_full() -> bool:
        faults = supervisor.faults.values()
        return is_disk_full(supervisor.problem) or any(each.is_disk_full for each in faults)

    world, root = supervisor.world, supervisor.identity.id
    body = "Work goes on by itself once there is room. `agentflowctl doctor` names the disk."
    while True:
        await supervisor.until(is_full)
        await world.notify(
            Notice(key=world.unique(), kind="halt", root=root, title="The disk is full", body=body)
        )
        await supervisor.until(lambda: not is_full())
        await world.clock.sleep_until(world.clock.now() + _QUIET_SECONDS)
