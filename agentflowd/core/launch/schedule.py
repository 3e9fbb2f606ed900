"""Which launch starts next. Work under way goes first: continuations, then reviews, then claims."""

from collections.abc import Iterable

from agentflowd.core.ci import gates
from agentflowd.core.common import globs
from agentflowd.core.flow import attempts, requests
from agentflowd.core.launch import budget, outages
from agentflowd.core.model import Events, Phase, Reason, Root, Task
from agentflowd.core.model.events.launches import LaunchContinued, LaunchReserved
from agentflowd.core.model.events.root import Paused
from agentflowd.core.model.events.tasks import ClaimIntended, DraftStarted
from agentflowd.core.model.field_types import Axis, Role
from agentflowd.core.model.stages import Reviewing
from agentflowd.core.proof import review
from agentflowd.core.staging import merge_queue

# How many ready tasks are tried against the running ones. It bounds the cost of a transition.
_LOOKAHEAD = 64


def may_launch(root: Root) -> bool:
    vetted = root.branch_open and root.preflighted and not root.seeks_hosts
    vetted = vetted and (root.baseline_proven or root.head_start == "given")
    return root.phase is Phase.RUNNING and vetted and Reason.LANDING_FAILED not in root.topics


def free_workers(root: Root) -> int:
    busy = sum(launch.stage != "suspended" for launch in root.index.live.values())
    return root.policy.max_workers - busy


def start_daemon_tasks(root: Root) -> Events:
    while task := root.index.next_for_daemon():
        if task.chore:
            yield DraftStarted(task=task.id)
        elif task.spec.ci:
            yield from gates.pin(root, task)
        elif root.index.is_grouping(task):
            yield from merge_queue.finish(root, task, None)
        else:
            message = f"Answer when this has happened: {task.spec.prompt or task.spec.label}"
            yield from requests.park(root, task, Reason.EXTERNAL_WAIT, message)


def dispatch(root: Root, now: float) -> Events:
    if may_launch(root) and free_workers(root) > 0:
        yield from _continue_launches(root, now)
        yield from _reserve_reviews(root, now)
        yield from _claim_ready(root, now)


def overlapping(root: Root, task: Task) -> list[str]:
    """The tasks whose unlanded work may touch the same paths."""
    ours = _exclusive(root, task)
    return [
        other.id
        for other in _writers(root)
        if other is not task and globs.may_overlap(ours, _exclusive(root, other))
    ]


def role_of(task: Task) -> Role:
    return "coding" if task.spec.task_class == "external_wait" else task.spec.task_class


def next_attempt(root: Root, task: Task, axis: Axis | None = None) -> int:
    earlier = (root.launches[name] for name in task.launches)
    return 1 + sum(launch.axis == axis and launch.outcome != "unstarted" for launch in earlier)


def _continue_launches(root: Root, now: float) -> Events:
    for launch in root.index.live.values():
        if (
            launch.stage == "suspended"
            and not root.tasks[launch.task].request
            and not outages.hold_on(root, launch.route, launch.provider)
            and free_workers(root) > 0
        ):
            if limit := budget.limit_reached(root, 0, now):
                yield from requests.ask(root, *limit)
                return
            yield LaunchContinued(launch=launch.id)


def _reserve_reviews(root: Root, now: float) -> Events:
    for task in list(root.index.active.values()):
        axes = review.missing_axes(root, task) if isinstance(task.stage, Reviewing) else ()
        if not axes or free_workers(root) <= 0:
            continue
        route = outages.route_in_use(root, task.spec.review_route)
        allowed = not review.is_planned(task) and root.reviews_spent < root.review_allowance
        if route not in root.policy.routes:
            message = f"The policy no longer has the route {route!r} for this task's review."
            yield from requests.park(root, task, Reason.REVIEW_UNAVAILABLE, message)
        elif limit := budget.limit_reached(root, 0 if allowed else len(axes), now):
            yield from requests.ask(root, *limit)
        elif not outages.hold_on(root, route):
            for axis in axes:
                yield _reservation(root, task, route, axis, on_allowance=allowed)


def _claim_ready(root: Root, now: float) -> Events:
    free = free_workers(root)
    if free <= 0 or not (ready := root.index.ready_for_agents(_LOOKAHEAD + free)):
        return
    taken = [_exclusive(root, task) for task in _writers(root)]
    for task in ready:
        writes = _exclusive(root, task)
        overlaps = any(globs.may_overlap(writes, theirs) for theirs in taken)
        if overlaps or task.id in root.flaws or root.live_launches(task):
            continue
        route = outages.route_in_use(root, task.spec.route)
        if route not in root.policy.routes:
            message = f"The policy has no route {route!r} for this task."
            yield from requests.park(root, task, Reason.LAUNCH_BLOCKED, message)
        yield from attempts.guard_approach(root, task)
        if task.request or outages.hold_on(root, route):
            continue
        if limit := budget.limit_reached(root, 1, now):
            yield from requests.ask(root, *limit)
            return
        generation, actor = task.generation + 1, root.next_actor(task)
        yield ClaimIntended(task=task.id, generation=generation, actor=actor, launch=_next_id(root))
        yield _reservation(root, task, route, None)
        taken.append(writes)
        free -= 1
        if root.once:
            yield Paused()
        if not free or root.phase is Phase.PAUSED:
            return


def _reservation(
    root: Root, task: Task, route: str, axis: Axis | None, *, on_allowance: bool = False
) -> LaunchReserved:
    return LaunchReserved(
        launch=_next_id(root),
        task=task.id,
        role="review" if axis else role_of(task),
        route=route,
        attempt=next_attempt(root, task, axis),
        axis=axis,
        on_allowance=on_allowance,
    )


def _next_id(root: Root) -> str:
    return f"L{len(root.launches) + 1}"


def _writers(root: Root) -> Iterable[Task]:
    live = {launch.task: root.tasks[launch.task] for launch in root.index.live.values()}
    return (root.index.active | live).values()


def _exclusive(root: Root, task: Task) -> tuple[str, ...]:
    return globs.exclusive(task.writes, root.policy.shared)
