"""Requests, each with the exact commands that answer it."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from agentflowd.core import attempts, budget, requests, rows
from agentflowd.core.base import Refusal
from agentflowd.core.records import Request
from agentflowd.core.state import Root, Task
from agentflowd.supervisor.operations.retire import is_broken
from agentflowd.supervisor.root import Supervisor
from agentflowd.views.base import View, block


class RequestView(BaseModel):
    id: str
    task: str | None
    reason: str
    message: str
    commands: list[str]

    def lines(self, most: int = 0) -> Iterator[str]:
        yield f"  {self.id}  {self.task + ': ' if self.task else ''}{self.reason}"
        yield block(self.message, "      ", most)
        yield from (f"      $ {command}" for command in self.commands)


class Requests(View):
    styled = True

    requests: list[RequestView]

    def lines(self) -> Iterable[str]:
        return [line for request in self.requests for line in request.lines()] or ["No requests."]


def open_requests(supervisor: Supervisor, *, name_root: bool) -> list[RequestView]:
    """With several roots about, the commands say which they mean."""
    suffix = f" -w {supervisor.identity.id}" if name_root else ""
    root, problem = supervisor.known, supervisor.problem
    if isinstance(problem, Refusal):
        verbs = ("recheck", "clean" if is_broken(supervisor) else "takeover")
        commands = [f"agentflowctl {verb}{suffix}" for verb in verbs]
        stopped = {"reason": problem.reason, "message": problem.message, "commands": commands}
        return [RequestView.model_validate({"id": "R0", "task": None} | stopped)]
    return [_view(root, request, suffix) for request in root.requests.values()] if root else []


def _view(root: Root, request: Request, suffix: str) -> RequestView:
    subject = (request.topic or "").partition(":")[2]
    fields = {"id": request.id, "task": request.task, "subject": subject, "root": root.id}
    attestable = False
    if request.reason == "launch-cap":
        fields["enough"] = str(budget.enough(root))
    if request.reason == "evidence-needed":
        owned = rows.of_task(root, root.tasks[request.task]) if request.task else rows.of_root(root)
        placed = next(placed for placed in owned if placed.key == subject)
        row, attestable = placed.row, placed.means == "outside"
        fields["needs"] = f"--evidence-lane {row.needed_lane} --evidence-scope {row.scope}"
    plan = f"--beads {root.id}" if root.approval.source else "PLAN_FILE"
    commands = [
        f"agentflowctl {template.replace('PLAN_FILE', plan).format_map(fields)}{suffix}"
        for template in _templates(root, request)
        if (request.task or "{task}" not in template)
        and ("--beads" not in template or root.approval.source)
        and (attestable or "acceptance set" not in template)
    ]
    return RequestView(
        id=request.id,
        task=request.task,
        reason=request.reason,
        message=request.message,
        commands=commands,
    )


def _templates(root: Root, request: Request) -> Iterator[str]:
    """Only commands that this task would accept."""
    task = root.tasks.get(request.task or "")
    for template in requests.templates(request):
        if task and template == "retry {task}" and attempts.is_exhausted(root, task.approach):
            yield requests.GUIDED_RETRY
        elif not (task and template.startswith("skip ") and _cannot_be_skipped(task)):
            yield template


def _cannot_be_skipped(task: Task) -> bool:
    is_revert = task.chore and task.chore.kind == "revert"
    return bool(is_revert or task.result == "passed" or task.decision)
