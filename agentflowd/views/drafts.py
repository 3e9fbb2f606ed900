"""Plans that were written for the owner, and what their writer is told of a root."""

from collections.abc import Iterator

from agentflowd.core import budget
from agentflowd.core.state import Root
from agentflowd.core.text import counted, one_line
from agentflowd.views import tasks
from agentflowd.views.base import Spoken, View, block
from agentflowd.views.forecast import Forecast


class PlanFile(View):
    plan: str

    def lines(self) -> Iterator[str]:
        yield self.plan


class Drafted(Spoken):
    plan: str | None
    remarks: str
    rounds: int
    faults: tuple[str, ...]
    check: Forecast | None  # None while there are faults.

    def lines(self) -> Iterator[str]:
        if self.check:
            yield from self.check.lines()
        else:
            yield f"After {counted(self.rounds, 'round')}, the draft still has faults:"
            yield block("\n".join(self.faults), "  ")
        if self.remarks.strip():
            yield f"\nThe agent's remarks:\n{block(self.remarks, '  ', 30)}"


def standing(root: Root, now: float) -> str:
    lines = [
        f"{root.id} is {root.phase.name}. {root.spent} of {root.cap} launches are spent, and "
        f"its open tasks need {budget.still_needed(root)} more."
    ]
    for task in root.tasks.values():
        lines.append(f"{task.id} is {tasks.state_of(root, task)}: {tasks.why(root, task, now)}")
        if task.feedback and task.stage.name != "done":
            lines.append(f"  last sent back because: {one_line(task.feedback, 600)}")
    for request in root.requests.values():
        lines.append(f"Open request {request.id}: {one_line(request.message, 600)}")
    return "\n".join(lines)
