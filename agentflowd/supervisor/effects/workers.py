"""A launch's worker: watches each run, then saves its worktree and reads its inbox."""

from collections.abc import Sequence
from functools import partial

from agentflowd.core.launch import finished_launch, handoff, outages
from agentflowd.core.launch.finished_launch import Diff
from agentflowd.core.model import Launch, Task, Work, effects
from agentflowd.core.model.facts import Change
from agentflowd.core.proof import write_boundary
from agentflowd.core.traversal import Rule
from agentflowd.ports import Git, Job
from agentflowd.supervisor.concurrently import both
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.syncs_and_reverts import mechanical
from agentflowd.supervisor.replaying import clash_with_owner
from agentflowd.supervisor.without_the_work import rewired


async def watch(context: Context, effect: effects.Run) -> Rule:
    """Starts or adopts one run of a launch, and waits for its end."""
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


async def collect(context: Context, effect: effects.Collect) -> Rule:
    launch = context.root.launches[effect.launch]
    task, grant = context.root.tasks[launch.task], launch.grant
    assert grant
    ref = context.root.kept_ref(task.id, launch.id)
    parents = [grant.base, *task.other_parents]
    output = await context.runner_of(launch).collect(launch.id, ref, parents)
    clash = await clash_with_owner(context, task, grant.base)
    work = Work(commit=output.commit, base=grant.base, ref=ref, resolves=clash)
    diff = None if launch.axis else await examine(context.git, task, work)
    return lambda root: finished_launch.consume(root, launch, output, diff)


async def examine(git: Git, task: Task, work: Work) -> Diff:
    work = await _without_ignored(git, work)
    # In a merge or a revert, only what differs from git's own attempt is the worker's doing.
    before = work.base
    if task.chore:
        attempt = await mechanical(git, task, work.base)
        before, touched = attempt.commit, await git.changes(work.base, attempt.commit)
        meant = {*attempt.conflicts, *(change.path for change in touched)}
        meant -= {change.path for change in await git.changes(work.base, work.commit)}
        work = work.model_copy(update={"left_as_before": tuple(sorted(meant))})
    changes, markers = await both(
        partial(git.changes, before, work.commit), partial(git.markers, work.base, work.commit)
    )
    return Diff(
        work=work.model_copy(update={"paths": tuple(change.path for change in changes)}),
        changes=tuple(changes),
        markers=tuple(markers),
        rewired=tuple(await rewired(git, before, work.commit, changes)),
        in_submodules=await _written_in_submodules(git, work),
        leaving_links=await _leaving_links(git, before, work.commit, changes),
    )


async def _without_ignored(git: Git, saved: Work) -> Work:
    """A saved commit that is no child of the base holds ignored files, on top of the work."""
    if saved.commit == saved.base or saved.base in (parents := await git.parents(saved.commit)):
        return saved
    ignored = tuple(change.path for change in await git.changes(parents[0], saved.commit))
    return saved.model_copy(update={"commit": parents[0], "ignored": ignored})


async def _leaving_links(
    git: Git, before: str, after: str, changes: Sequence[Change]
) -> tuple[tuple[str, str], ...]:
    if not any(change.is_link for change in changes):
        return ()
    found = await both(partial(git.links, before), partial(git.links, after))
    return tuple(write_boundary.newly_leaving(*found).items())


async def _written_in_submodules(git: Git, work: Work) -> tuple[str, ...]:
    aside = await git.resolve(f"{work.ref}.submodules")
    changes = await git.changes(f"{aside}^", aside) if aside else ()
    return tuple(change.path for change in changes)
