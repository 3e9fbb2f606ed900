"""Which commands answer a request. Each one that is offered would be accepted."""

from collections.abc import Iterator

from agentflowd.core.flow import attempts, requests
from agentflowd.core.launch import budget
from agentflowd.core.model.records import Request
from agentflowd.core.model.state import Root
from agentflowd.core.model.task_state import Task
from agentflowd.core.proof import rows


def commands(root: Root, request: Request) -> list[str]:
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
    return [
        template.replace("PLAN_FILE", plan).format_map(fields)
        for template in _templates(root, request)
        if (request.task or "{task}" not in template)
        and ("--beads" not in template or root.approval.source)
        and (attestable or "acceptance set" not in template)
    ]


def _templates(root: Root, request: Request) -> Iterator[str]:
    task = root.tasks.get(request.task or "")
    for template in requests.templates(request):
        if task and template == "retry {task}" and attempts.is_exhausted(root, task.approach):
            yield requests.GUIDED_RETRY
        elif not (task and template.startswith("skip ") and _cannot_be_skipped(task)):
            yield template


def _cannot_be_skipped(task: Task) -> bool:
    is_revert = task.chore and task.chore.kind == "revert"
    return bool(is_revert or task.result == "passed" or task.decision)
