"""The dry run of a launch: the same preflight, with no claim, worktree or process."""

from agentflowd.core.launch import preflight
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.prepare import look_around


async def dry_run(context: Context, name: str) -> preflight.LaunchVerdict:
    root, task = context.root, context.root.task(name)
    launch = preflight.rehearsal(root, task)
    seen = await look_around(context, launch)
    routes = {launch.route: root.policy.routes[launch.route]}
    faults = await context.runner_of(launch).blockers(routes, task.spec.tools)
    return preflight.examine(
        root, launch, seen.model_copy(update={"faults": (*seen.faults, *faults)})
    )
