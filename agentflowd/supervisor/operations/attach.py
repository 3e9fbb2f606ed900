"""Opens a parked task's session for the owner, and takes what comes out of it."""

import json
from collections.abc import Mapping
from contextlib import suppress

from agentflowd.core.common import Refusal, Value
from agentflowd.core.launch import outages, preflight, schedule
from agentflowd.core.model import CommandRun, Work
from agentflowd.core.owner import attached_session
from agentflowd.core.proof.check_runs import Trial
from agentflowd.ports import Job, Placement
from agentflowd.runners.local import ATTACHED, LocalRunner
from agentflowd.runners.wrapper.order import WrapperOrder
from agentflowd.supervisor.effects.prepare import with_earlier_work
from agentflowd.supervisor.effects.workers import examine
from agentflowd.supervisor.root import Supervisor


class Left(Value):
    """What a session left."""

    commit: str
    ref: str
    generation: int
    paths: tuple[str, ...]
    fault: str | None  # Why it cannot be handed in.


async def open_session(
    supervisor: Supervisor, name: str, terminal: Mapping[str, str]
) -> tuple[str, WrapperOrder]:
    root, runner = supervisor.root, _local(supervisor)
    task = root.task(name)
    attached_session.check_parked(root, task)
    for earlier in _sessions(runner, name):
        if await runner.is_live(earlier):
            raise Refusal("attached", f"A session on {name} is open in another terminal.")
        with suppress(Refusal):
            await close_session(supervisor, earlier)  # Its terminal was lost; its work is not.
    base, unique = root.tip, supervisor.world.unique()
    session = f"{ATTACHED}{unique[:8]}"
    route = root.policy.routes[outages.route_in_use(root, task.spec.route)]
    start = await with_earlier_work(supervisor.context.git, task, base)
    terms = {"root": root.id, "task": name, "generation": task.generation, "base": base}
    job = Job(
        launch=session,
        role=schedule.role_of(task),
        route=route,
        base=base,
        contract=json.dumps(terms | {"start": start, "writes": task.writes}),
        prompt="",
        answer_schema={},
        home=preflight.writers_home(task),
        session=unique,
        resume=preflight.session_to_resume(root, task, route),
        timeout=0,
    )
    try:
        placement = Placement(launch=session, task=name, start=start, base=base, despite_setup=True)
        if isinstance(bench := await runner.prepare(placement), CommandRun):
            raise Refusal("setup-failed", Trial("setup").then(bench).account())
        return session, await runner.interactive(job, terminal)
    except BaseException:
        runner.release(session)
        raise


async def close_session(supervisor: Supervisor, session: str) -> Left:
    """Ends whatever still runs there, and keeps the worktree's content as the task's work."""
    root, runner, git = supervisor.root, _local(supervisor), supervisor.context.git
    if session not in runner.attached():
        raise Refusal("no-session", "That session has been closed already.")
    terms = runner.launch(session).terms()
    task, base, generation = root.task(terms["task"]), terms["base"], terms["generation"]
    ref = root.kept_ref(task.id, session)
    output = await runner.collect(session, ref, [base, *task.other_parents])
    diff = await examine(git, task, Work(commit=output.commit, base=base, ref=ref))
    work = diff.work
    untouched = not runner.launch(session).has_begun() or (
        await git.tree(work.commit) == await git.tree(terms["start"])
    )
    try:
        if untouched:
            diff = await examine(git, task, task.work) if task.work else diff
        else:
            await supervisor.command(
                lambda r: attached_session.keep(r, r.task(task.id), generation, work)
            )
        attached_session.check_not_empty(task, diff)
        attached_session.check_fit(root, task, generation, diff)
        fault = None
    except Refusal as refusal:
        fault = refusal.message
    runner.release(session)
    work = diff.work
    return Left(
        commit=work.commit, ref=work.ref, generation=generation, paths=work.paths, fault=fault
    )


async def hand_in(supervisor: Supervisor, name: str, commit: str, generation: int, by: str) -> None:
    root, task = supervisor.root, supervisor.root.task(name)
    if not task.work:
        raise Refusal("no-work", f"{name} has no work to hand in.")
    diff = await examine(supervisor.context.git, task, task.work)
    attached_session.check_fit(root, task, generation, diff)
    attached_session.check_seen(task, commit)
    await supervisor.context.graph.claim(name, root.next_actor(task))
    await supervisor.command(
        lambda r: attached_session.hand_in(r, r.task(name), generation, diff, by)
    )


def _local(supervisor: Supervisor) -> LocalRunner:
    runner = supervisor.context.runner("local")
    assert isinstance(runner, LocalRunner)
    return runner


def _sessions(runner: LocalRunner, task: str) -> list[str]:
    return [name for name in runner.attached() if runner.launch(name).terms().get("task") == task]
