"""Acceptance rows: which a root has, and what can prove each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from agentflowd.core.common import Refusal
from agentflowd.core.model import Root, Row, Task, TaskSpec
from agentflowd.core.model.stages import Dropped

Means = Literal["check", "review", "outside", "waiver"]

# No plan can give a row this id.
_VERIFY = "_verify"


@dataclass(frozen=True, slots=True)
class PlacedRow:
    row: Row
    task: str | None
    means: Means
    with_task: bool  # Proven before its task lands.

    @property
    def key(self) -> str:
        return key(self.task, self.row.id)

    @property
    def command(self) -> str:
        assert self.row.check
        return self.row.check

    @property
    def needs_final_run(self) -> bool:
        return self.means == "check" and (self.row.final or not self.with_task)

    @property
    def is_verify(self) -> bool:
        return self.key == _VERIFY

    @property
    def hosted(self) -> bool:
        return self.row.needed_lane == "hosted-runtime"


def key(task: str | None, row: str) -> str:
    return f"{task}/{row}" if task else row


def is_reviewed(spec: TaskSpec) -> bool:
    """For a planned task that a worker does. A review task's own verdict is its review."""
    untested = any(row.local and not row.check for row in _worker_rows(spec))
    return bool(spec.review) or (untested and spec.task_class != "review")


def of_task(root: Root, task: Task) -> list[PlacedRow]:
    worked = root.index.has_worker(task)
    found = _worker_rows(task.spec) if worked and task.planned else task.spec.acceptance
    return [_place(root, row, task.id, worked=worked) for row in found]


def task_checks(root: Root, task: Task) -> list[PlacedRow]:
    checks = (row for row in of_task(root, task) if row.with_task and row.means == "check")
    return [row for row in checks if row.key not in root.waivers]


def of_landed_work(root: Root) -> list[PlacedRow]:
    """The rows, not waived, that speak for the staging branch of an unfinished root."""
    found = [row for task in root.tasks.values() if task.landed for row in of_task(root, task)]
    found += [row for row in of_root(root) if row.is_verify]
    return [row for row in found if row.key not in root.waivers]


def of_root(root: Root) -> list[PlacedRow]:
    found = list(dict.fromkeys((*root.approval.plan.acceptance, *root.added_rows)))
    if root.unverified and (verify := root.policy.verify):
        found.append(Row.model_construct(id=_VERIFY, text="`verify` passes", check=verify))
    return [_place(root, row, None, worked=False) for row in found]


def required(root: Root) -> Iterator[PlacedRow]:
    """Every row that completion needs. A dropped task's rows go, unless its work stays."""
    yield from of_root(root)
    for task in root.tasks.values():
        if task.landed or not isinstance(task.stage, Dropped):
            yield from of_task(root, task)


def find(root: Root, name: str, task: str | None = None) -> PlacedRow:
    """The row that the owner named: `ROW`, `TASK/ROW`, or `ROW` with its task."""
    name = key(task, name)
    named = [row for row in required(root) if name in (row.key, row.row.id)]
    named = [row for row in named if row.key == name] or named
    if not named:
        raise Refusal("unknown-row", f"no row {name!r}: `agentflowctl acceptance show` lists them")
    if len(named) > 1:
        raise Refusal("ambiguous-row", f"several tasks have a row {name}: write {named[0].key}")
    return named[0]


def _worker_rows(spec: TaskSpec) -> tuple[Row, ...]:
    return spec.acceptance or (Row(id="A1", text=spec.prompt or spec.label),)


def _place(root: Root, row: Row, task: str | None, *, worked: bool) -> PlacedRow:
    lane, policy = row.needed_lane, root.policy
    permitted = lane in policy.check_lanes or (
        lane == "hosted-runtime" and policy.permissions.hosted_tests
    )
    means: Means = "outside"
    if lane == "approved-untested":
        means = "waiver"
    elif row.check and (row.local or permitted):
        means = "check"
    elif row.local and worked:
        means = "review"
    return PlacedRow(row, task, means, with_task=worked and row.local)
