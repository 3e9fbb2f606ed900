"""Becomes a root's controller without its resume proof."""

from agentflowd.core.common import Refusal
from agentflowd.places import Home
from agentflowd.runners.local import LocalRunner
from agentflowd.runners.machine import Machine
from agentflowd.store import locks
from agentflowd.supervisor.context import site_of
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.roots import Roots


async def take_over(roots: Roots, supervisor: Supervisor) -> None:
    earlier = roots.world.lock(supervisor.identity).named_home()
    if earlier and earlier != roots.world.home and earlier.state.is_dir():
        await _save_workers_of(earlier, roots, supervisor)
    await supervisor.reopen(take_over=True)


async def _save_workers_of(home: Home, roots: Roots, supervisor: Supervisor) -> None:
    """Workers that still run under the home that the state was copied from."""
    root, _ = await roots.world.ledger(supervisor.identity).load()
    if not root or not root.index.live:
        return
    if not (lock := locks.try_lock(home.state / "daemon.lock")):
        raise Refusal("leased", f"The daemon of the home {home.path} is running: shut it down.")
    with lock:
        async with Machine(home) as machine:
            runner = LocalRunner(home, site_of(root.approval, supervisor.identity.key), machine)
            for launch in root.index.live.values():
                if launch.grant:
                    parents = [launch.grant.base, *root.tasks[launch.task].other_parents]
                    await runner.collect(launch.id, root.kept_ref(launch.task, launch.id), parents)
