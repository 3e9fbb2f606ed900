"""Which commands answer a request. Each one that is offered would be accepted."""

from agentflowd.core.flow import attempts
from agentflowd.core.launch import budget
from agentflowd.core.model import Reason, Root, Task
from agentflowd.core.model.reasons import APPROVE_BEADS, ATTEST, GUIDED_RETRY, RETRY, SKIP
from agentflowd.core.model.records import Request
from agentflowd.core.proof import rows


def commands(root: Root, request: Request) -> list[str]:
    subject = (request.topic or "").partition(":")[2]
    fields = {"id": request.id, "task": request.task, "subject": subject, "root": root.id}
    attestable = False
    if request.reason is Reason.LAUNCH_CAP:
        fields["enough"] = str(budget.enough(root))
    if request.reason is Reason.EVIDENCE_NEEDED:
        owned = rows.of_task(root, root.tasks[request.task]) if request.task else rows.of_root(root)
        placed = next(placed for placed in owned if placed.key == subject)
        row, attestable = placed.row, placed.means == "outside"
        fields["needs"] = f"--evidence-lane {row.needed_lane} --evidence-scope {row.scope}"
    fields["plan"] = f"--beads {root.id}" if root.approval.source else "PLAN_FILE"
    task = root.tasks.get(request.task or "")
    fits = {
        ATTEST: attestable,
        APPROVE_BEADS: bool(root.approval.source),
        SKIP: not (task and _cannot_be_skipped(task)),
    }
    needs_guidance = task and attempts.is_exhausted(root, task.approach)
    return [
        str(GUIDED_RETRY if offer == RETRY and needs_guidance else offer).format_map(fields)
        for offer in request.reason.offers
        if fits.get(offer, True) and (task or "{task}" not in offer.arguments)
    ]


def _cannot_be_skipped(task: Task) -> bool:
    is_revert = task.chore and task.chore.kind == "revert"
    return bool(is_revert or task.result == "passed" or task.decision)
