"""The session watcher: starts or adopts one run of a launch, and waits for its end."""

from agentflowd.core.launch import handoff, outages
from agentflowd.core.model import Launch, effects
from agentflowd.core.traversal import Rule
from agentflowd.ports import Job
from agentflowd.supervisor.context import Context


async def watch(context: Context, effect: effects.Run) -> Rule:
    launch = context.root.launches[effect.launch]
    runner, job = context.runner_of(launch), job_of(launch)
    exit = await (runner.stop(job) if effect.stopping else runner.run(job))
    return lambda root: outages.launch_exited(root, launch, exit, context.clock.now())


def job_of(launch: Launch) -> Job:
    grant = launch.grant
    assert grant
    return Job(
        launch=launch.id,
        run=launch.run,
        role=launch.role,
        route=grant.route,
        base=grant.base,
        contract=grant.contract,
        prompt=handoff.for_run(grant, launch.run),
        answer_schema=handoff.answer_schema(
            launch.task, grant.contract_digest, grant.acceptance_ids, grant.commit
        ),
        home=grant.home,
        session=grant.session,
        resume=launch.session,
        skills=grant.skills,
        timeout=grant.timeout,
        hosted=grant.hosted,
    )
