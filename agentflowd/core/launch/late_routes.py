"""Which routes a plan may use only late, so that a fault in them would show in the night."""

from agentflowd.core.launch.preflight import needs_by_runner
from agentflowd.core.model import task_graph
from agentflowd.core.model.state import Root


def unproven_routes(root: Root) -> dict[str, list[str]]:
    """By runner. A `command` route has no login or model, and preflight finds its program."""
    plan, policy = root.approval.plan, root.policy
    proven = {launch.route for launch in root.launches.values() if launch.grant}
    # Where all the tasks that could go first share a route, the first launch proves it.
    first = {
        spec.route
        for spec in task_graph.worked(plan.tasks)
        if root.index.is_ready(task := root.tasks[spec.id]) or task.id in root.index.active
    }
    proven |= first if len(first) == 1 else set()
    found = {
        runner: [
            n for n, route in routes.items() if route.provider != "command" and n not in proven
        ]
        for runner, (routes, _) in needs_by_runner(plan, policy).items()
    }
    return {runner: names for runner, names in found.items() if names}
