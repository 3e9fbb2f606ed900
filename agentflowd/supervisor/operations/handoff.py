"""The dry run of a launch: the same preflight, with no claim, worktree or process."""

from agentflowd.core.launch import preflight
from agentflowd.core.launch.preflight import LaunchVerdict
from agentflowd.supervisor.effects.prepare import look_around
from agentflowd.supervisor.root import Supervisor


async def rehearse(supervisor: Supervisor, name: str) -> LaunchVerdict:
    context = supervisor.context
    root, task = context.root, context.root.task(name)
    launch = preflight.rehearsal(root, task)
    seen = await look_around(context, launch)
    routes = {launch.route: root.policy.routes[launch.route]}
    faults = await context.runner_of(launch).blockers(routes, task.spec.tools)
    return preflight.examine(
        root, launch, seen.model_copy(update={"faults": (*seen.faults, *faults)})
    )
