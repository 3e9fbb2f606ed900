"""Where a task stands, in a word and in a sentence."""

from agentflowd.core.common import one_line, some
from agentflowd.core.flow import requests
from agentflowd.core.launch import outages, schedule
from agentflowd.core.model import Launch, Phase, Reason, Root, Task
from agentflowd.core.model.records import Request
from agentflowd.core.model.stages import Dropped, Waiting
from agentflowd.core.proof import checks, review, words
from agentflowd.views import ci
from agentflowd.views.base import clock_time, duration

_WORDS = {"claiming": "running", "drafting": "landing", "queued": "landing", "closing": "landing"}
_SENTENCES = {
    "drafting": "git is trying it",
    "claiming": "being claimed",
    "native": "claimed by a subagent of your chat",
    "checking": "the daemon is running its checks",
    "closing": "being recorded in the task graph",
}


def state_of(root: Root, task: Task) -> str:
    if task.request:
        return "cancelled" if root.requests[task.request].reason is Reason.CANCELLED else "blocked"
    if isinstance(task.stage, Dropped):
        return task.stage.disposition
    if root.phase is Phase.CANCELLED and task.result != "passed":
        return "cancelled"
    if isinstance(task.stage, Waiting):
        return "ready" if root.index.is_ready(task) else "pending"
    return _WORDS.get(task.stage.name, task.stage.name)


def why(root: Root, task: Task, now: float) -> str:
    if task.request:
        return _awaiting(root.requests[task.request])
    if task.decision:
        return f"by {task.decision}"
    if task.id in root.gates and task.stage.name in ("watching", "done"):
        return ci.why(root, task)
    if task.stage.name == "done":
        commit = root.as_staged(task.landed[-1]) if task.landed else None
        landed = f"landed as {commit[:12]}" if commit else "nothing to land"
        flaky = f"flaky: {some(task.flaky_tests, 3)}" if task.flaky_tests else "with a flaky check"
        return ", ".join(
            filter(None, (landed, words.of_task(root, task), flaky * bool(task.flaky)))
        )
    if root.phase is Phase.CANCELLED:
        return "the root is cancelled"
    if task.stage.name in ("running", "reviewing"):
        return _launches(root, task, now)
    if task.stage.name == "checking" and checks.waits_for_baseline(root, task):
        request = requests.holding(root)
        return _awaiting(request) if request else "waits for the base to be verified"
    if task.stage.name == "queued":
        return "being merged and verified" if task.id in root.batch else "in the landing queue"
    return _SENTENCES.get(task.stage.name) or _why_waiting(root, task)


def part_of(launch: Launch) -> str:
    return f"{launch.axis} review" if launch.axis else f"attempt {launch.attempt}"


def outcome_of(launch: Launch) -> str:
    """An accepted result has yet to pass its checks, so it is only called delivered."""
    return "delivered" if launch.outcome == "accepted" else launch.outcome or launch.stage


def model_of(launch: Launch) -> str:
    """What was asked for, and what the provider says that it served."""
    if not launch.model:
        return f"route {launch.route}"
    if not launch.served_model:
        return f"{launch.model} (unverified)"
    same = launch.served_model == launch.model
    return f"{launch.model} (served{'' if same else ' by ' + one_line(launch.served_model)})"


def _launches(root: Root, task: Task, now: float) -> str:
    parts = []
    for launch in root.live_launches(task):
        who = part_of(launch)
        if launch.stage == "suspended":
            parts.append(f"{who} {_held(root, launch.route, launch.provider) or 'will continue'}")
        else:
            since = duration(now - launch.started) if launch.started else "starting"
            parts.append(f"{who} on {launch.model or launch.route}, {since}")
    if parts or review.is_complete(root, task):
        return "; ".join(parts) or "the review's findings are being weighed"
    return f"its review {_obstacle(root, task.spec.review_route)}"


def _why_waiting(root: Root, task: Task) -> str:
    if unmet := root.unmet_needs(task):
        return f"waits for {some(unmet, 5)}"
    if task.id in root.flaws:
        return f"{root.flaws[task.id]} in the task graph"
    if schedule.free_workers(root) > 0 and (writers := schedule.overlapping(root, task)):
        return f"its writes overlap those of {some(writers, 5)}"
    return _obstacle(root, task.spec.route)


def _obstacle(root: Root, route: str) -> str:
    if root.phase in (Phase.APPROVED, Phase.PAUSED):
        return "waits for `agentflowctl start`"
    if request := requests.holding(root):
        return _awaiting(request)
    if not schedule.may_launch(root):
        return "waits for preflight, and for the base to be ready"
    route = outages.route_in_use(root, route)
    return (route in root.policy.routes and _held(root, route, None)) or "waits for a free worker"


def _awaiting(request: Request) -> str:
    return f"waits for your answer to {request.id} ({request.reason})"


def _held(root: Root, route: str, provider: str | None) -> str | None:
    hold = outages.hold_on(root, route, provider)
    until = f" until {clock_time(hold.until)}" if hold and hold.until else ""
    return f"is held ({hold.kind}){until}" if hold else None
