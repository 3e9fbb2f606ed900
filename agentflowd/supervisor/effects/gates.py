"""Pushes a gate's commit, and watches its workflows."""

from collections.abc import Awaitable, Callable, Sequence

from agentflowd.core.ci import gates, pull_request
from agentflowd.core.ci.workflow_verdict import judged
from agentflowd.core.common import Refusal
from agentflowd.core.model import Task
from agentflowd.core.model.workflow_runs import Observation, Pull
from agentflowd.core.traversal import Rule
from agentflowd.ports import Forge, Unavailable, Upstream
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.graph import claim_gate
from agentflowd.supervisor.replaying import was_staged

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15


async def forge_of(context: Context) -> Forge:
    return await context.world.github.forge(
        context.root.approval.git_dir, context.root.policy.remote
    )


def upstream_of(context: Context) -> Upstream:
    return context.world.github.upstream(context.root.approval.git_dir, context.root.policy.remote)


async def publish(context: Context, forge: Forge, commit: str) -> Pull | None:
    root = context.root
    pull_request.check_permitted(root, merge=False)
    await _push(context, commit)
    title, body = pull_request.title(root), pull_request.body(root)
    return await forge.open_pull(root.branch, root.target, title, body)


async def _push(context: Context, commit: str) -> None:
    """After a replay, the daemon's own earlier push is replaced, and nobody else's."""
    root, upstream = context.root, upstream_of(context)
    try:
        await upstream.push(commit, root.branch)
    except Refusal as refusal:
        theirs = refusal.reason == "remote-diverged" and await upstream.tip(root.branch)
        if not (theirs and await was_staged(context, theirs)):
            raise
        if not await context.git.contains(root.tip, theirs):
            await upstream.push(commit, root.branch, theirs)


async def push(context: Context, effect: gates.PushGate) -> Rule:
    await claim_gate(context, effect.task)
    forge = await forge_of(context)
    try:
        pull = await publish(context, forge, effect.commit)
    except Unavailable as error:
        if not context.root.gates[effect.task].is_overdue(context.clock.now()):
            raise
        raise Refusal("deadline", f"The gate could not be pushed in time. {error}") from error
    return lambda root: gates.pushed(root, effect.commit, forge.repository, pull)


async def watch(context: Context, effect: gates.WatchGate) -> Rule:
    root, clock, forge = context.root, context.clock, await forge_of(context)
    task, grace = root.tasks[effect.task], root.gates[effect.task].grace
    pause, silent_since = _FIRST_PAUSE, None
    while True:
        seen = await look(context, forge, task)
        silent_since = (silent_since or clock.now()) if seen.state == "unavailable" else None
        if silent_since and clock.now() < silent_since + grace:
            seen = seen.model_copy(update={"expired": False})
        if gates.is_news(root, task, seen):
            return await acting_on(context, forge, task, seen)
        await clock.sleep_until(clock.now() + pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


async def look(context: Context, forge: Forge, task: Task) -> Observation:
    watch = context.root.gates[task.id]
    if forge.repository != watch.repository:
        raise Refusal(
            "remote-changed",
            f"The gate was pushed to {watch.repository}, and the remote is now {forge.repository}.",
        )

    async def is_ours(head: str) -> bool:
        """Later gates move the head on, and GitHub may be slow to show a push."""
        return await was_staged(context, head)

    now = context.clock.now()
    overdue = watch.is_overdue(now)
    seen = await observe(
        forge, watch.commit, watch.ci.workflows, pull=watch.pull, fits=is_ours, expired=overdue
    )
    return seen.awaiting_pull_runs() if watch.expects_pull_runs(now) else seen


async def observe(
    forge: Forge,
    commit: str,
    workflows: Sequence[str],
    *,
    pull: int | None = None,
    fits: Callable[[str], Awaitable[bool]] | None = None,
    expired: bool = False,
) -> Observation:
    """The pull request's head must be the commit, or another that `fits`."""
    blank = Observation(repository=forge.repository, commit=commit, pull=pull, expired=expired)
    try:
        head = (await forge.pull(pull)).head if pull else commit
        if head != commit and not (fits and await fits(head)):
            return blank.drifted(workflows, head)
        return judged(blank, workflows, await forge.runs(commit))
    except Unavailable as error:
        return blank.unavailable(workflows, str(error))


async def acting_on(context: Context, forge: Forge, task: Task, seen: Observation) -> Rule:
    log = ""
    if gates.wants_log(context.root, task, seen):
        try:
            log = await forge.failing_log(seen.broken_runs)
        except Unavailable as error:
            if not seen.expired:
                raise
            log = str(error)
    return lambda root: gates.observed(root, task, seen, log)
