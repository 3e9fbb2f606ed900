"""Requests: one question for the owner, with the exact commands that answer it."""

from collections.abc import Callable

from agentflowd.core.common import Refusal
from agentflowd.core.model import Events, Reason, Root, Task
from agentflowd.core.model.events.root import RequestClosed, RequestRaised
from agentflowd.core.model.reasons import Trait
from agentflowd.core.model.records import Request


def park(root: Root, task: Task, reason: Reason, message: str) -> Events:
    """Ask about one task. It waits, with its dependants, and the rest goes on."""
    if not task.request:
        yield RequestRaised(id=_next_id(root), reason=reason, message=message, task=task.id)


def ask(
    root: Root, reason: Reason, message: str, topic: str | None = None, task: str | None = None
) -> Events:
    """Ask about the root, a route or a row, unless that is being asked already."""
    topic = topic or reason.value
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


def holding(root: Root) -> Request | None:
    """The open request, if any, that keeps every task from being launched."""
    reasons = (reason for reason in Reason if Trait.HOLDS in reason.traits)
    return next((root.requests[root.topics[r]] for r in reasons if r in root.topics), None)


def _next_id(root: Root) -> str:
    return f"R{root.requests_raised + 1}"
