"""Tells the owner of a full disk: the one halt that the journal cannot record."""

import errno
import os

import anyio

from agentflowd.core.model.facts import Notice
from agentflowd.supervisor.root import Supervisor

_SIGNS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_QUIET_SECONDS = 3600  # A disk at its limit fills and frees again and again.


async def run_watched(supervisor: Supervisor) -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_tell, supervisor)
        await supervisor.run()
        tasks.cancel_scope.cancel()


async def _tell(supervisor: Supervisor) -> None:
    def is_full() -> bool:
        causes = (str(supervisor.problem), *supervisor.faults.values())
        return any(sign in cause for cause in causes for sign in _SIGNS)

    world, root = supervisor.world, supervisor.identity.id
    body = "Work goes on by itself once there is room. `agentflowctl doctor` names the disk."
    while True:
        await supervisor.until(is_full)
        await world.notify(
            Notice(key=world.unique(), kind="halt", root=root, title="The disk is full", body=body)
        )
        await supervisor.until(lambda: not is_full())
        await world.clock.sleep_until(world.clock.now() + _QUIET_SECONDS)
