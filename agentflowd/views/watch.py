"""What `watch` draws. It costs as much as the rows on the screen, whatever the plan's size."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from agentflowd.core.common import one_line, plain
from agentflowd.core.model import Phase, Root
from agentflowd.core.model.index import Index
from agentflowd.supervisor.root import Supervisor
from agentflowd.views import status, tasks
from agentflowd.views.base import View, table
from agentflowd.views.requests import RequestView, open_requests
from agentflowd.views.why import LaunchLine, launch_line

_DEEPEST = 6  # A longer chain goes on at this depth, to leave room for the words.
_MOST_LISTED = 50


class BoardRow(BaseModel):
    id: str
    branch: str  # The lines that lead to it from the task that it waits for longest.
    other_needs: list[str]
    title: str
    state: str
    why: str


class Board(View):
    root: str
    goal: str
    state: Phase
    seq: int
    total: int
    closed: int
    budget: status.Budget
    spend_usd: float
    first: int  # The place of the first row in the whole graph.
    rows: list[BoardRow]
    workers: list[LaunchLine]
    requests: list[RequestView]
    open_requests: int
    waits: list[str]
    notable: list[int]  # The places of tasks that are at work, or that wait for the owner.

    def lines(self) -> list[str]:
        return table([(row.branch + row.id, row.state, row.why) for row in self.rows], "")


class _Layout(NamedTuple):
    order: list[tuple[str, str]]  # Each task with its branch.
    places: dict[str, int]
    above: dict[str, str]


_layouts: WeakKeyDictionary[Index, _Layout] = WeakKeyDictionary()


def board(supervisor: Supervisor, first: int, count: int, *, name_root: bool) -> Board:
    root, now = supervisor.root, supervisor.world.clock.now()
    if root.index not in _layouts:  # A root gets a new index whenever its graph changes.
        _layouts[root.index] = _lay_out(root.index)
    layout = _layouts[root.index]
    first = max(0, min(first, len(layout.order) - count))
    requests = open_requests(supervisor, name_root=name_root)
    notable = {*root.index.active, *(request.task for request in requests if request.task)}
    rows = [
        BoardRow(
            id=name,
            branch=branch,
            other_needs=[n for n in root.index.needs[name][:20] if n != layout.above.get(name)],
            title=one_line(root.tasks[name].spec.label),
            state=tasks.state_of(root, root.tasks[name]),
            why=one_line(tasks.why(root, root.tasks[name], now), 200),
        )
        for name, branch in layout.order[first : first + count]
    ]
    on_screen = {row.id for row in rows}
    requests.sort(key=lambda request: request.task not in (None, *on_screen))
    return Board(
        root=root.id,
        goal=one_line(root.approval.plan.goal, 200),
        state=supervisor.phase,
        seq=0 if supervisor.problem or supervisor.opening else supervisor.writer.seq,
        total=len(root.tasks),
        closed=len(root.tasks) - root.index.open,
        budget=status.Budget(launches=root.spent, cap=root.cap),
        spend_usd=root.spend_usd,
        first=first,
        rows=rows,
        workers=[launch_line(supervisor, each, now) for each in root.index.live.values()],
        requests=[
            request.model_copy(update={"message": plain(request.message)})
            for request in requests[: _MOST_LISTED + count]
        ],
        open_requests=len(requests),
        waits=[one_line(wait, 300) for wait in islice(_waits(supervisor, root), _MOST_LISTED)],
        notable=sorted(layout.places[name] for name in notable),
    )


def _waits(supervisor: Supervisor, root: Root) -> Iterator[str]:
    yield from (f"Retrying {fault.text}" for fault in supervisor.faults.values())
    yield from status.waits(root)
    if supervisor.phase in status.NEXT_STEP:
        yield status.NEXT_STEP[supervisor.phase]


def _lay_out(index: Index) -> _Layout:
    """A tree in which each task hangs under the last of its needs to become ready."""
    above: dict[str, str] = {}
    met: Counter[str] = Counter()
    tops = [name for name, needs in index.needs.items() if not needs]
    below: dict[str, list[str]] = {}
    for name in (reached := list(tops)):
        for later in index.dependants[name]:
            met[later] += 1
            if met[later] == len(index.needs[later]):
                above[later] = name
                below.setdefault(name, []).append(later)
                reached.append(later)
    tops += [name for name in index.needs if index.needs[name] and name not in above]
    order = []
    stack = [(name, "", "") for name in reversed(tops)]
    while stack:
        name, branch, trunk = stack.pop()
        order.append((name, branch))
        for number, later in enumerate(reversed(below.get(name, ()))):
            fork, line = ("├ ", "│ ") if number else ("└ ", "  ")
            if len(trunk) < 2 * _DEEPEST:
                stack.append((later, trunk + fork, trunk + line))
            else:
                stack.append((later, trunk + "┆ ", trunk))
                del above[later]
    return _Layout(order, {name: place for place, (name, _) in enumerate(order)}, above)
