"""Gathers what preflight judges: of the whole root, and of one launch."""

from collections.abc import Callable, Iterable
from functools import partial

from agentflowd.core.common import Refusal
from agentflowd.core.launch import preflight
from agentflowd.core.launch.preflight import Gathered
from agentflowd.core.model import CommandRun, Events, Launch, Root, Task, effects
from agentflowd.core.model.facts import SentFile, SkillPin
from agentflowd.core.model.records import Approval
from agentflowd.core.model.stages import is_closed
from agentflowd.core.proof import audit
from agentflowd.core.proof.check_runs import Trial
from agentflowd.core.traversal import Rule
from agentflowd.ports import Git, Placement, Runner
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.graph import fence


async def preflight_root(context: Context, effect: effects.Preflight) -> Rule:
    root = context.root
    unfinished = [task.spec for task in root.tasks.values() if not is_closed(task.stage)]
    names = {name for spec in unfinished for name in spec.skills}
    pins, _, blockers = await find_skills(context.git, root.tip, sorted(names))
    blockers += preflight.skill_faults(root.approval.skills, pins)
    blockers += await runner_blockers(root.approval, context.runner)
    fencing = await fence(context)
    # Nothing else writes to the graph before the first launch, unless work was carried over.
    listing = None if root.index.active or root.outbox else await context.graph.listing()

    def outcome(root: Root) -> Events:
        if fencing:
            yield from fencing(root)
        if listing is not None and not root.outbox:
            yield from audit.surveyed(root, listing)
        yield from preflight.root_preflighted(root, blockers)

    return outcome


async def prepare_launch(context: Context, effect: effects.Prepare) -> Rule:
    launch = context.root.launches[effect.launch]
    seen = await look_around(context, launch)
    placement = Placement(
        launch=launch.id,
        task=launch.task,
        start=seen.start,
        base=seen.base,
        tools=context.root.tasks[launch.task].spec.tools,
        despite_setup=seen.start != seen.base,
    )
    prepare = partial(context.runner_of(launch).prepare, placement)
    bench = await context.stopwatch.timed("daemon", prepare)
    if isinstance(bench, CommandRun):
        trial = Trial(context.root.policy.setup or "setup").then(bench)
        seen = seen.model_copy(update={"faults": (*seen.faults, trial.account())})
    else:
        seen = seen.model_copy(update={"bench": bench})
    return lambda root: preflight.authorise(root, launch, seen)


async def look_around(context: Context, launch: Launch) -> Gathered:
    task = context.root.tasks[launch.task]
    base = task.kept.base if launch.axis else context.root.tip
    start = task.kept.commit if launch.axis else await with_earlier_work(context.git, task, base)
    # From the base: a task's own edits to a skill instruct neither its retry nor its review.
    skills, files, faults = await find_skills(context.git, base, task.spec.skills)
    try:
        files += await context.git.measure(base, task.spec.context) if task.spec.context else []
    except Refusal as refusal:
        faults.append(refusal.message)
    return Gathered(
        base=base,
        start=start,
        session=context.world.unique(),
        files=tuple(files),
        skills=tuple(skills),
        faults=tuple(faults),
    )


async def find_skills(
    git: Git, commit: str, names: Iterable[str]
) -> tuple[list[SkillPin], list[SentFile], list[str]]:
    pins, files, faults = [], [], []
    for name in names:
        try:
            pin, package = await git.skill(commit, name)
        except Refusal as refusal:
            faults.append(refusal.message)
        else:
            pins.append(pin)
            files += package
    return pins, files, faults


async def runner_blockers(approval: Approval, runner: Callable[[str], Runner]) -> list[str]:
    blockers = []
    for name, (routes, tools) in preflight.needs_by_runner(approval.plan, approval.policy).items():
        try:
            blockers += await runner(name).blockers(routes, tools)
        except Refusal as refusal:
            blockers.append(refusal.message)
    return list(dict.fromkeys(blockers))


async def with_earlier_work(git: Git, task: Task, base: str) -> str:
    if not task.work:
        return base
    if task.work.base == base:
        return task.work.commit
    parents, message = [base, *task.other_parents], f"Earlier work on {task.id}"
    return (await git.combine(base, task.work.commit, message, parents, task.work.base)).commit
