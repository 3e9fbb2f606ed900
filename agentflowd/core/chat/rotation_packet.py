"""The packet that a fresh chat starts from. Its fields are an allow-list, and none holds prose."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from agentflowd.core.chat import rotation
from agentflowd.core.chat.rotation import ClassProgress
from agentflowd.core.common import Value
from agentflowd.core.common.text import SECRET
from agentflowd.core.flow import phases
from agentflowd.core.model import Phase, Reason, Root
from agentflowd.core.model.field_types import Identifier, TaskClass

MOST_IDS = 100

State = Literal["approved", "running", "paused", "blocked", "complete", "landed", "cancelled"]
Step = Literal["coding", "review", "integration", "external-wait", "idle", "terminal"]
Action = Literal["start", "wait", "resume", "answer-requests", "accept-native", "none"]

_STATES: dict[Phase, State] = {
    Phase.APPROVED: "approved",
    Phase.RUNNING: "running",
    Phase.PAUSED: "paused",
    Phase.USER_ACTION_REQUIRED: "blocked",
    Phase.GOAL_COMPLETE: "complete",
    Phase.LANDED: "landed",
    Phase.CANCELLED: "cancelled",
}
# The earliest step that any task is in. A plan's own phase names are free text, so none is used.
_STEPS: dict[Step, tuple[str, ...]] = {
    "coding": ("claiming", "running", "native", "checking"),
    "review": ("reviewing",),
    "integration": ("drafting", "queued", "closing"),
    "external-wait": ("watching",),
}


class Checkpoint(Value):
    state: State
    phase: Step
    epoch: int
    revision: int


class OpenRequest(Value):
    id: Identifier
    reason: Reason


class Thresholds(Value):
    rotate_after_tasks: int
    rotate_after_phases: int
    same_approach_failures: int


class FreshChatSummary(Value):
    schema_name: Literal["controller-handoff/v1"] = Field("controller-handoff/v1", alias="schema")
    workflow: Identifier | None
    rotation: int
    terminal: bool
    checkpoint: Checkpoint
    ready_task_ids: list[Identifier]
    active_task_ids: list[Identifier]
    blocked_task_ids: list[Identifier]
    omitted_task_ids: int
    requests: list[OpenRequest]
    progress: dict[TaskClass, ClassProgress]
    policy: Thresholds
    launches: int
    cap: int
    next_action: Action


def packet(root: Root) -> FreshChatSummary:
    terminal = root.phase in phases.OVER
    tasks = [] if terminal else list(root.tasks.values())
    groups = (
        [task.id for task in tasks if root.index.is_ready(task)],
        [task.id for task in tasks if task.id in root.index.active],
        [task.id for task in tasks if task.request],
    )
    ready, active, blocked = shown = [_safe(names) for names in groups]
    asked = [] if terminal else list(root.requests.values())[:MOST_IDS]
    after_tasks, after_phases = rotation.thresholds(root)
    return FreshChatSummary(
        workflow=next(iter(_safe([root.id])), None),
        rotation=root.rotation.number,
        terminal=terminal,
        checkpoint=Checkpoint(
            state=_STATES[root.phase],
            phase="terminal" if terminal else _step(root),
            epoch=root.epoch,
            revision=root.revision,
        ),
        ready_task_ids=ready,
        active_task_ids=active,
        blocked_task_ids=blocked,
        omitted_task_ids=sum(map(len, groups)) - sum(map(len, shown)),
        requests=[OpenRequest(id=request.id, reason=request.reason) for request in asked],
        progress=rotation.by_class(root),
        policy=Thresholds(
            rotate_after_tasks=after_tasks,
            rotate_after_phases=after_phases,
            same_approach_failures=root.policy.limits.same_approach_failures,
        ),
        launches=root.spent,
        cap=root.cap,
        next_action="none" if terminal else _next_action(root),
    )


def _safe(names: Iterable[str]) -> list[str]:
    """An id can end in a credential, with no word boundary before it."""
    first = list(names)[:MOST_IDS]
    return [name for name in first if not any(SECRET.match(name[n:]) for n in range(len(name)))]


def _step(root: Root) -> Step:
    counts = root.index.counts
    return next((step for step, stages in _STEPS.items() if any(counts[s] for s in stages)), "idle")


def _next_action(root: Root) -> Action:
    if root.requests:
        return "answer-requests"
    if root.index.counts["native"]:
        return "accept-native"
    if root.phase is Phase.PAUSED:
        return "resume"
    return "start" if root.phase is Phase.APPROVED else "wait"
