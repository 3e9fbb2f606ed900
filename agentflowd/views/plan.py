"""A checked or drafted plan: its graph, and what its author should know."""

from collections import Counter
from collections.abc import Iterator

from agentflowd.core.common import counted, one_line, some
from agentflowd.core.launch import budget
from agentflowd.core.model import Root
from agentflowd.core.plans.plan_check import Caution
from agentflowd.supervisor.operations.plan import Examined
from agentflowd.views import tasks
from agentflowd.views.base import Spoken, View, block, table

_MOST_DRAWN, _MOST_LANES = 60, 20
_MOST_LINES = 20
# By whether the lane goes on below, and whether the line leaves it leftwards and rightwards.
_JOINTS = {
    (True, False, True): "├",
    (True, True, False): "┤",
    (True, True, True): "┼",
    (False, False, True): "╰",
    (False, True, False): "╯",
    (False, True, True): "┴",
}


class Forecast(Spoken):
    name: str
    root: str
    titles: dict[str, str]
    needs: dict[str, list[str]]
    steps: list[list[str]]
    critical_path: list[str]
    tried: int
    warnings: list[Caution]
    reviews: list[Caution]

    def lines(self) -> Iterator[str]:
        size = f"{counted(len(self.needs), 'task')} in {counted(len(self.steps), 'step')}"
        yield f"{self.name} is valid: {size}.\n"
        yield from self._drawing() or self._outline()
        yield f"\n● Critical path: {' → '.join(_shortened(self.critical_path, 12))}"
        if self.tried:
            yield f"Tried {counted(self.tried, 'command')} on the base."
        if self.warnings or self.reviews:
            yield ""
        shown: Counter[str] = Counter()
        for label, cautions in (("Review", self.reviews), ("Warning", self.warnings)):
            for caution in cautions:
                shown[caution.kind] += 1
                if shown[caution.kind] <= _MOST_LINES:
                    yield f"{label}: {caution.message}"
        if hidden := sum(max(0, count - _MOST_LINES) for count in shown.values()):
            yield f"… and {hidden} more: see --json"

    def _drawing(self) -> list[str]:
        """As in `git log --graph`, a task keeps a lane until its last dependant is drawn."""
        if len(self.needs) > _MOST_DRAWN:
            return []
        awaited = Counter(need for needs in self.needs.values() for need in needs)
        lanes: list[str | None] = []
        rows = []
        for name in (name for step in self.steps for name in step):
            joined = sorted(lanes.index(need) for need in self.needs[name])
            awaited.subtract(self.needs[name])
            lanes = [lane if lane and awaited[lane] else None for lane in lanes]
            free = [place for place, lane in enumerate([*lanes, None]) if lane is None]
            own = next((place for place in joined if place in free), free[0])
            lanes[own : own + 1] = [name if awaited[name] else None]
            mark = "●" if name in self.critical_path else "○"
            rows.append((_row(lanes, joined, own, mark), name, one_line(self.titles[name], 60)))
        return table(rows) if len(lanes) <= _MOST_LANES else []

    def _outline(self) -> list[str]:
        rows = []
        for number, (step, critical) in enumerate(
            zip(self.steps, self.critical_path, strict=True), 1
        ):
            others = some([name for name in step if name != critical], 5)
            rows.append(f"step {number}: ● {critical}" + (f", {others}" if others else ""))
        return [f"  {row}" for row in _shortened(rows, _MOST_LINES)]


def forecast(name: str, examined: Examined) -> Forecast:
    return Forecast(
        name=name,
        root=examined.plan.id,
        titles={spec.id: spec.label for spec in examined.plan.tasks},
        needs=examined.shape.waits,
        steps=examined.shape.steps,
        critical_path=examined.shape.critical_path,
        tried=examined.tried,
        warnings=examined.cautions,
        reviews=examined.reviews,
    )


def _row(lanes: list[str | None], joined: list[int], own: int, mark: str) -> str:
    left, right = min([own, *joined]), max([own, *joined])
    cells = []
    for place, lane in enumerate(lanes):
        line = "─" if left <= place < right else " "
        if place == own:
            cells.append(mark + line)
        elif place in joined:
            cells.append(_JOINTS[bool(lane), place > left, place < right] + line)
        else:
            cells.append(("│" if lane else line) + line)
    return "".join(cells).rstrip()


def _shortened(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[: most - 4], "…", *items[-3:]]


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
