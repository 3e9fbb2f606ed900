"""The heart of the core: what follows from a state by rule alone, and which effects are due."""

from collections.abc import Callable

from agentflowd.core import completion
from agentflowd.core.ci import gates
from agentflowd.core.flow import attempts, requests
from agentflowd.core.launch import outages, schedule
from agentflowd.core.model import Event, Events, Launch, Phase, Reason, Root, effects
from agentflowd.core.model.effects import Effect, Effects
from agentflowd.core.model.stages import Checking, Claiming, Drafting, Reviewing
from agentflowd.core.proof import checks, foresight, review
from agentflowd.core.staging import merge_queue

Rule = Callable[[Root], Events]

_MOVING = (Phase.RUNNING, Phase.PAUSED)


def just(*events: Event) -> Rule:
    return lambda root: iter(events)


def decide(root: Root, rule: Rule, now: float, into: list[Event]) -> None:
    """Apply the rule's events and all that follows from them, collecting each in `into`."""
    for source in (rule(root), settle(root, now)):
        for event in source:
            into.append(event)
            event.apply(root, now)


def settle(root: Root, now: float) -> Events:
    # The phase comes first: a halted or finished root lists nothing and claims nothing.
    if root.phase not in _MOVING:
        return
    yield from outages.lift_expired(root, now)
    if root.branch_open and root.preflighted:
        yield from gates.settle(root)
        yield from schedule.start_daemon_tasks(root)
    yield from merge_queue.form_batch(root)
    yield from schedule.dispatch(root, now)
    if root.phase is Phase.RUNNING and not is_busy(root):
        yield from completion.conclude(root)


def is_busy(root: Root) -> bool:
    return bool(root.index.counts["native"]) or any(effect.is_work for effect in due(root))


def due(root: Root) -> Effects:
    yield from _of_launches(root)
    if root.landing:
        yield effects.Advance(root.tip, root.landing.head)
    if root.outbox and "graph" not in root.topics:
        yield effects.RecordInGraph(root.outbox[0])
    if root.approval.source and root.phase in (*_MOVING, Phase.USER_ACTION_REQUIRED):
        yield effects.KeepClaims()
    if root.notices:
        yield effects.Notify(root.notices[0])
    if root.phase is not Phase.CANCELLED:
        yield from (effects.AwaitLogin(t) for t, h in root.holds.items() if h.kind == "login")
    if root.phase in (Phase.APPROVED, *_MOVING):
        yield from _of_preparation(root)
    if root.phase in _MOVING:
        if root.baseline_proven and root.preflighted and _branch_works(root):
            yield from foresight.due(root)
        yield from _of_tasks(root)
        if root.preflighted:
            yield from gates.due(root)
        yield from _of_ending(root)


def refused(root: Root, effect: Effect, message: str) -> Events:
    """An adapter says that the owner must mend something before this effect can succeed."""
    match effect:
        case effects.OpenBranch() | effects.Integrate() | effects.Advance() | effects.FinalCheck():
            yield from merge_queue.failed(root, message)
        case effects.Claim(task=name):
            yield from attempts.block(root, root.tasks[name], Reason.CLAIM_LOST, message)
        case effects.Prepare(launch=name):
            task = root.tasks[root.launches[name].task]
            yield from attempts.block(root, task, Reason.LAUNCH_BLOCKED, message)
        case effects.Run(launch=name) | effects.Collect(launch=name):
            message = f"Launch {name} cannot go on, and its worktree stays as it is. {message}"
            task_id = root.launches[name].task
            yield from requests.ask(root, Reason.LAUNCH_BLOCKED, message, f"launch:{name}", task_id)
        case (
            effects.Draft(task=name) | effects.CheckWork(task=name) | effects.WeighReview(task=name)
        ):
            yield from requests.park(root, root.tasks[name], Reason.CHECK_COULD_NOT_RUN, message)
        case effects.RecordInGraph() | effects.Survey():
            yield from requests.ask(root, Reason.GRAPH_CHANGED, message, "graph")
        case gates.PushGate(task=name) | gates.WatchGate(task=name):
            yield from gates.hold(root, root.tasks[name], message)
        case effects.SetUpBase() | effects.Baseline():
            yield from requests.ask(root, Reason.BASELINE, message)
        case _:
            yield from requests.ask(root, Reason.PREFLIGHT, message)


def _of_launches(root: Root) -> Effects:
    live = [x for x in root.index.live.values() if not attempts.is_stuck(root, x)]
    # The two passes of a review are reserved together, and may have to run in turn.
    free = root.policy.max_workers - sum(launch.stage == "running" for launch in live)
    for launch in live:
        if launch.stage == "running":
            yield effects.Run(launch.id, launch.run, launch.stopping)
        elif launch.stage == "exited":
            yield effects.Collect(launch.id)
        elif launch.stage == "reserved" and free > 0 and _may_prepare(root, launch):
            free -= 1
            yield effects.Prepare(launch.id, root.revision)


def _may_prepare(root: Root, launch: Launch) -> bool:
    claimed = not isinstance(root.tasks[launch.task].stage, Claiming)
    return claimed and root.preflighted and not root.seeks_hosts and root.phase in _MOVING


def _of_preparation(root: Root) -> Effects:
    if not root.branch_open:
        if Reason.LANDING_FAILED not in root.topics:
            yield effects.OpenBranch(root.tip)
    elif root.phase is Phase.APPROVED:
        return
    elif not root.preflighted:
        if Reason.PREFLIGHT not in root.topics:
            yield effects.Preflight(root.revision)
    elif root.seeks_hosts:
        if Reason.PREFLIGHT not in root.topics:
            yield effects.SeekHosts(root.revision)
    elif not root.baseline_proven and Reason.BASELINE not in root.topics:
        sets_up = root.head_start == "awaited" and root.policy.verify
        yield (effects.SetUpBase if sets_up else effects.Baseline)(root.revision)


def _of_tasks(root: Root) -> Effects:
    for task in root.index.active.values():
        match task.stage:
            case Claiming() if not root.is_reopening:
                yield effects.Claim(task.id, task.actor)
            case Drafting():
                yield effects.Draft(task.id)
            case Checking() if not checks.waits_for_baseline(root, task):
                yield effects.CheckWork(task.id, task.kept.commit)
            case Reviewing() if review.is_complete(root, task):
                yield effects.WeighReview(task.id, task.kept.commit)
    if root.batch and _branch_works(root):
        yield effects.Integrate(root.batch, root.tip, root.revision)
    if wakes := [hold.until for hold in root.holds.values() if hold.until and root.index.open]:
        yield effects.Wake(min(wakes))


def _of_ending(root: Root) -> Effects:
    idle = not (root.index.active or root.index.live or root.outbox)
    if not idle or root.phase is not Phase.RUNNING or not root.preflighted:
        return
    if not root.index.open and _branch_works(root) and completion.awaiting_final_run(root):
        yield effects.FinalCheck(root.tip, root.interventions)
    elif not root.surveyed and "graph" not in root.topics:
        yield effects.Survey(root.keys_issued, root.interventions)


def _branch_works(root: Root) -> bool:
    return root.branch_open and not root.seeks_hosts and Reason.LANDING_FAILED not in root.topics
