"""Requests: one question for the owner, with the exact commands that answer it."""

from collections.abc import Callable

from agentflowd.core.common.base import Refusal
from agentflowd.core.model.events import Events
from agentflowd.core.model.events.root import RequestClosed, RequestRaised
from agentflowd.core.model.records import Reason, Request
from agentflowd.core.model.state import Root
from agentflowd.core.model.task_state import Task

GUIDED_RETRY = 'retry {task} --note "WHAT TO DO DIFFERENTLY"'
_SKIP = 'skip {task} --reason "WHY"'
_RECHECK = "recheck"
_APPROVE_OR_RETURN = ("diff {task}", "answer {id} approve", 'answer {id} "WHAT TO CHANGE"')
_WAIVE = 'waive {subject} --decision-ref "REF" --reason "WHY"'
_EDIT_POLICY = "approve PLAN_FILE"

_COMMANDS: dict[Reason, tuple[str, ...]] = {
    "question": ('answer {id} "YOUR ANSWER"', _SKIP),
    "invalid-result": ("logs {task}", "retry {task}", _SKIP),
    "same-approach-limit": (GUIDED_RETRY, "logs {task}", _SKIP),
    "check-could-not-run": (_RECHECK, GUIDED_RETRY),
    "launch-blocked": (_RECHECK, _SKIP),
    "continuation-limit": (_RECHECK, "logs {task}", _SKIP),
    "review-unavailable": (_RECHECK, 'answer {id} "GUIDANCE"', "logs {task}"),
    "findings-not-reproduced": _APPROVE_OR_RETURN,
    "changes-requested": ("answer {id} approve", 'reject TASK --redo --note "WHAT TO CHANGE"'),
    "tests-changed": _APPROVE_OR_RETURN,
    "left-as-before": _APPROVE_OR_RETURN,
    "claim-lost": (_RECHECK, _SKIP),
    "cancelled": ("retry {task}", _SKIP),
    "external-wait": ('answer {id} "WHAT HAPPENED"', _SKIP),
    "ci-gate": (_RECHECK, "retry {task}", _SKIP),
    "ci-triage": ("retry {task}", "ci watch --once", _SKIP),
    "ci-supersede": ('ci supersede --gate {task} --successor {subject} --reason "WHY"', _SKIP),
    "stuck": ("why {task}", _SKIP),
    "preflight": (_RECHECK, _EDIT_POLICY),
    "baseline": (_RECHECK, "answer {id} proceed", _EDIT_POLICY),
    "landing-failed": (_RECHECK,),
    "launch-cap": ('budget revise --new-cap {enough} --reason "WHY"', "land --partial"),
    "spend-cap": (_EDIT_POLICY, "land --partial"),
    "deadline": ("start", "land --partial"),
    "login": ("login {subject}", _RECHECK),
    "usage-limit": (_RECHECK, _EDIT_POLICY),
    "unknown-model": (_EDIT_POLICY, _RECHECK),
    "final-check": (_RECHECK, GUIDED_RETRY, _WAIVE),
    "evidence-needed": (
        'acceptance set --id {subject} --status passed --evidence "WHAT YOU SAW" {needs}',
        _WAIVE,
    ),
    "graph-changed": (_RECHECK, "approve --beads {root}"),
}


def can_recheck(request: Request) -> bool:
    return _RECHECK in _COMMANDS[request.reason]


def templates(request: Request) -> tuple[str, ...]:
    return _COMMANDS[request.reason]


def park(root: Root, task: Task, reason: Reason, message: str) -> Events:
    """Ask about one task. It waits, with its dependants, and the rest goes on."""
    if not task.request:
        yield RequestRaised(id=_next_id(root), reason=reason, message=message, task=task.id)


def ask(
    root: Root, reason: Reason, message: str, topic: str | None = None, task: str | None = None
) -> Events:
    """Ask about the root, a route or a row, unless that is being asked already."""
    topic = topic or reason
    if topic not in root.topics:
        yield RequestRaised(
            id=_next_id(root), reason=reason, message=message, task=task, topic=topic
        )


def unpark(task: Task) -> Events:
    if task.request:
        yield RequestClosed(id=task.request)


def close_topics(root: Root, *topics: str) -> Events:
    for topic in topics:
        if topic in root.topics:
            yield RequestClosed(id=root.topics[topic])


def close_about(root: Root, task: Task) -> Events:
    return close_where(root, lambda request: request.task == task.id)


def close_for(root: Root, *reasons: Reason) -> Events:
    return close_where(root, lambda request: request.reason in reasons)


def close_where(root: Root, wanted: Callable[[Request], object]) -> Events:
    for request in [request for request in root.requests.values() if wanted(request)]:
        yield RequestClosed(id=request.id)


def find(root: Root, name: str) -> Request:
    if name.upper() not in root.requests:
        raise Refusal("unknown-request", f"{name} is not open: `agentflowctl requests` lists those")
    return root.requests[name.upper()]


def _next_id(root: Root) -> str:
    return f"R{root.requests_raised + 1}"
