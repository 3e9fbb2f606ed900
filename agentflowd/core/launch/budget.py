"""The launch cap, frozen at approval, and the optional caps on spend and time."""

import math

from agentflowd.core.common import Refusal
from agentflowd.core.flow import attempts, requests
from agentflowd.core.model import Decision, Events, Plan, Policy, Reason, Root, Task, task_graph
from agentflowd.core.model.events.root import BudgetRevised
from agentflowd.core.model.stages import is_closed
from agentflowd.core.proof import review, rows

REVIEW_PASSES = 2


def launchable(plan: Plan) -> int:
    """The launches that the plan takes if nothing goes wrong."""
    return sum(1 + _passes(rows.is_reviewed(spec)) for spec in task_graph.worked(plan.tasks))


def cap_for(plan: Plan, policy: Policy) -> int:
    return math.ceil(launchable(plan) * policy.limits.launch_multiplier)


def still_needed(root: Root) -> int:
    """The launches yet to reserve, if nothing more goes wrong."""
    return sum(_still_needed(root, task) for task in root.tasks.values())


def forecast(root: Root) -> int:
    """The launches in all, if the open tasks need as many tries as the finished ones did."""
    done = [task for task in root.tasks.values() if task.result == "passed" and task.launches]
    ideal = sum(1 + _passes(review.is_planned(task)) for task in done)
    launches = (root.launches[name] for task in done for name in task.launches)
    used = sum(launch.outcome != "unstarted" and not launch.on_allowance for launch in launches)
    return root.spent + math.ceil(still_needed(root) * max(1, used / (ideal or 1)))


def enough(root: Root) -> int:
    """A cap that would finish the plan, with the approved allowance for retries."""
    allowance = math.ceil(still_needed(root) * root.policy.limits.launch_multiplier)
    return max(root.spent + allowance, forecast(root), root.cap + 1)


def cap_to_finish(root: Root) -> int | None:
    """None unless the cap falls short even if nothing more goes wrong."""
    return enough(root) if root.spent + still_needed(root) > root.cap else None


def serial_path(root: Root) -> int:
    """The longest chain of open tasks, each of which waits for the one before."""
    index, lengths = root.index, dict[str, int]()
    for name in sorted(root.tasks, key=index.path_length.__getitem__):
        task = root.tasks[name]
        later = max((lengths[each] for each in index.dependants[name]), default=0)
        own = 0 if index.is_grouping(task) else 1
        lengths[name] = 0 if is_closed(task.stage) else later + own
    return max(lengths.values())


def limit_reached(root: Root, launches: int, now: float) -> tuple[Reason, str] | None:
    most = root.policy.limits.spend_usd
    if root.until and now >= root.until:
        return Reason.DEADLINE, "The time given with --until has come, so nothing new starts."
    if most and root.spend_usd >= most:
        spent = f"Providers report ${root.spend_usd:.2f} at list price"
        return (
            Reason.SPEND_CAP,
            f"{spent}; limits.spend_usd is {most:g}. Raise it and approve again.",
        )
    if root.spent + launches > root.cap:
        used = f"{root.spent} of the {root.cap} approved launches are used"
        return Reason.LAUNCH_CAP, f"{used}, and the next step needs {launches} more."
    return None


def revise(root: Root, cap: int, decision: Decision) -> Events:
    if cap < root.spent:
        raise Refusal("cap-too-low", f"{root.spent} launches are used: the cap cannot be {cap}")
    _require_grounds(decision, "the cap changes")
    if cap != root.cap:
        yield BudgetRevised(cap=cap, decision=decision)
        yield from requests.close_topics(root, Reason.LAUNCH_CAP)


def allow_approach(root: Root, name: str, decision: Decision) -> Events:
    _require_grounds(decision, "the approach may be tried again")
    yield from attempts.record_approach(root, name, decision)


def _passes(reviewed: bool) -> int:
    return REVIEW_PASSES if reviewed else 0


def _require_grounds(decision: Decision, what: str) -> None:
    if not decision.has_grounds:
        raise Refusal("no-decision", f"say why {what}, with --reason or --decision-ref")


def _still_needed(root: Root, task: Task) -> int:
    if not root.index.has_worker(task):
        return 0
    passes = _passes(review.is_planned(task))
    match task.stage.name:
        case "waiting" if task.work or not task.chore:
            return 1 + passes
        case "claiming" | "running" | "native" | "checking":
            return passes
        case "reviewing" if passes:
            return REVIEW_PASSES - len(task.verdicts) - len(root.live_launches(task))
    return 0
