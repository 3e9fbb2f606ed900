"""The morning's first look: where each root stands, and what waits for the owner."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

import anyio
from pydantic import BaseModel
from typing_extensions import TypedDict

from agentflowd.core.chat.rotation import ClassProgress, by_class
from agentflowd.core.common import Refusal, counted, one_line, some
from agentflowd.core.flow import phases
from agentflowd.core.launch import budget
from agentflowd.core.model import Phase, Root, effects
from agentflowd.core.model.field_types import TaskClass
from agentflowd.core.proof import audit, evidence, ignored_files, words
from agentflowd.ports import Unavailable
from agentflowd.supervisor.operations.acceptance import last_listing
from agentflowd.supervisor.operations.sync import commits_behind
from agentflowd.supervisor.root import Supervisor
from agentflowd.views import status, tasks
from agentflowd.views.base import NOT_PROVEN, View, clock_time, table
from agentflowd.views.native import NativeStatus, claims
from agentflowd.views.requests import RequestView, open_requests
from agentflowd.views.usage import RotationStatus, rotation_status

_MOST_TASKS_SHOWN = 40
_MOST_REQUESTS_SHOWN = 10
_QUIET = ("done", "pending", "ready", "skipped", "removed", "superseded")
NEXT_STEP = {
    Phase.APPROVED: "Start it with `agentflowctl start`.",
    Phase.PAUSED: "Go on with `agentflowctl resume`.",
    Phase.GOAL_COMPLETE: "Done. `agentflowctl report` shows it, and `land` takes it.",
    Phase.CANCELLED: "Its work is kept. `agentflowctl resume` takes it up; `clean` retires it.",
}


class TaskLine(TypedDict):
    id: str
    title: str
    state: str
    launches: int
    why: str
    proof: words.Word | None


class Budget(BaseModel):
    launches: int = 0
    cap: int = 0


class Reviews(BaseModel):
    """Those that the daemon demanded, which the budget leaves out."""

    launches: int = 0
    allowance: int = 0


class CompletionAudit(BaseModel):
    status: Literal["complete", "incomplete", "unavailable"] = "unavailable"
    blocking: list[str] = []
    unproven_rows: list[str] = []


class RootStatus(BaseModel):
    id: str
    repository: str
    state: Phase
    branch: str
    goal: str = ""
    epoch: int = 0
    seq: int = 0
    tip: str = ""
    target: str | None = None
    target_moved: int = 0
    tasks: list[TaskLine] = []
    requests: list[RequestView] = []
    budget: Budget = Budget()
    reviews: Reviews = Reviews()
    completion_audit: CompletionAudit = CompletionAudit()
    untested: list[str] = []
    proof: dict[words.Word, int] = {}  # How many rows each word describes.
    progress: dict[TaskClass, ClassProgress] = {}
    rotation: RotationStatus = RotationStatus()
    native: list[NativeStatus] = []
    rescued: list[str] = []  # Refs with work that belongs to no launch on record.
    notes: list[str] = []
    faults: list[str] = []

    def lines(self) -> Iterator[str]:
        done = sum(task["state"] == "done" for task in self.tasks)
        progress = (
            f"{done}/{len(self.tasks)} tasks, {self.budget.launches}/{self.budget.cap} launches"
        )
        if self.reviews.launches:
            progress += f" + {counted(self.reviews.launches, 'review')}"
        yield f"{self.id}  {self.state}  {progress}  {self.branch}"
        yield from [f"  {one_line(self.goal, 200)}", ""] if self.goal else []
        yield from self._task_lines()
        if self.proof.keys() - {"untested"}:
            yield f"  Rows: {words.summary(self.proof)}"
        yield from (f"  ! {one_line(fault, 300)}" for fault in self.faults)
        yield from (f"  · {note}" for note in self.notes)
        if self.requests:
            yield f"\nWaiting for you ({counted(len(self.requests), 'request')}):"
        for request in self.requests[:_MOST_REQUESTS_SHOWN]:
            yield from request.lines(most=14)
        if len(self.requests) > _MOST_REQUESTS_SHOWN:
            yield "  … `agentflowctl requests` shows them all."
        if self.state in NEXT_STEP and not self.faults:
            yield f"\n{NEXT_STEP[self.state]}"

    def _task_lines(self) -> Iterator[str]:
        shown = self.tasks
        if len(shown) > _MOST_TASKS_SHOWN:
            shown = [task for task in shown if task["state"] not in _QUIET][:_MOST_TASKS_SHOWN]
        yield from table([(task["state"], task["id"], one_line(task["why"])) for task in shown])
        if hidden := len(self.tasks) - len(shown):
            yield f"  … and {hidden} more: see --json"


class Status(View):
    styled = True

    roots: list[RootStatus]

    def lines(self) -> Iterable[str]:
        texts = ["\n".join(root.lines()) for root in self.roots]
        return [
            "\n\n".join(texts) or "No plan is approved here: begin with `agentflowctl run PLAN`."
        ]


def exit_status(phase: Phase) -> int:
    return 0 if phase in phases.FINISHED else NOT_PROVEN


def line(supervisor: Supervisor) -> str:
    """Costs the same for any size of root: a shell prompt asks at every command."""
    parts = [supervisor.identity.id, str(supervisor.phase)]
    if root := supervisor.known:
        running = sum(launch.stage == "running" for launch in root.index.live.values())
        parts.append(f"{len(root.tasks) - root.index.open}/{len(root.tasks)}")
        if running:
            parts.append(f"· {running} running")
        if root.requests:
            parts.append(f"· {counted(len(root.requests), 'request')}")
    if supervisor.faults or supervisor.problem:
        parts.append("· fault")
    return " ".join(parts)


def graph_answers(supervisor: Supervisor) -> bool:
    asks_graph = (
        effects.Survey
        | effects.RecordInGraph
        | effects.Claim
        | effects.KeepClaims
        | effects.Preflight
    )
    failing = any(isinstance(effect, asks_graph) for effect in supervisor.faults)
    return not (failing or supervisor.problem or "graph" in supervisor.root.topics)


async def root_status(supervisor: Supervisor, *, name_root: bool) -> RootStatus:
    moved, rescued = await _target_moved(supervisor), await _rescued(supervisor)
    problem, identity = supervisor.problem, supervisor.identity
    status = RootStatus(
        id=identity.id,
        repository=identity.git_dir,
        state=supervisor.phase,
        branch=f"agentflow/{identity.id}",
        requests=open_requests(supervisor, name_root=name_root),
        faults=[f"Retrying {fault.text}" for fault in supervisor.faults.values()],
        rescued=rescued,
    )
    if problem and not isinstance(problem, Refusal):
        status.faults.append(f"Nothing can be recorded, so nothing moves; retrying: {problem}")
    if root := supervisor.known:
        _fill(status, supervisor, root, moved)
    await supervisor.flushed()
    return status


def _fill(status: RootStatus, supervisor: Supervisor, root: Root, moved: int) -> None:
    now, listing = supervisor.world.clock.now(), last_listing(supervisor)
    audited = audit.audit(root, graph_answers=graph_answers(supervisor), listing=listing)
    status.goal, status.epoch, status.tip = root.approval.plan.goal, root.epoch, root.tip
    status.seq = 0 if supervisor.problem or supervisor.opening else supervisor.writer.seq
    status.target, status.target_moved = root.target, moved
    status.budget = Budget(launches=root.spent, cap=root.cap)
    status.reviews = Reviews(launches=root.reviews_spent, allowance=root.review_allowance)
    status.proof = words.tally(root)
    status.completion_audit = CompletionAudit.model_construct(
        status=audited.status, blocking=audited.blocking, unproven_rows=audited.unproven_rows
    )
    status.tasks = [
        {
            "id": task.id,
            "title": task.spec.label,
            "state": tasks.state_of(root, task),
            "launches": sum(root.launches[name].outcome != "unstarted" for name in task.launches),
            "why": tasks.why(root, task, now),
            "proof": words.of_task(root, task),
        }
        for task in root.tasks.values()
    ]
    status.untested = evidence.awaited(root)
    status.progress, status.rotation = by_class(root), rotation_status(root)
    status.native = claims(root, now)
    status.notes = list(_notes(root, status))


def _notes(root: Root, status: RootStatus) -> Iterator[str]:
    if root.finished_at and status.completion_audit.status != "complete":
        yield f"The audit is now {status.completion_audit.status}: see `agentflowctl audit`."
    if status.untested:
        yield f"Untested, until CI or you give evidence: {some(status.untested)}"
    if status.target_moved:
        ahead = counted(status.target_moved, "commit")
        yield f"{status.target} has moved by {ahead}; `sync` or `land` replays the work on it."
    if root.phase is Phase.RUNNING and (forecast := budget.forecast(root)) > root.cap:
        yield f"At this rate it takes {forecast} launches: see `agentflowctl budget status`."
    if status.rescued:
        yield f"Work that no launch handed in is kept, for `git show`: {some(status.rescued)}"
    yield from map(
        ignored_files.for_owner, filter(ignored_files.may_be_missed, root.tasks.values())
    )
    yield from map(str, status.native)
    if status.rotation.recommended:
        yield str(status.rotation)
    yield from waits(root)
    if sys.platform != "linux" and root.launches and root.phase is not Phase.LANDED:
        yield "This platform cannot ensure that no process of an ended worker remains."


def waits(root: Root) -> Iterator[str]:
    for topic, hold in root.holds.items():
        if hold.until:
            yield f"{topic.partition(':')[2]} is held ({hold.kind}) until {clock_time(hold.until)}."
    for route, fallback in root.fallbacks.items():
        yield f"Route {route} is stopped; its fallback {fallback} is in use."
    if root.until and root.phase is Phase.RUNNING:
        yield f"Nothing new starts after {clock_time(root.until)}."


async def _rescued(supervisor: Supervisor) -> list[str]:
    with suppress(Refusal, Unavailable, OSError):
        return await supervisor.world.rescued(supervisor.identity)
    return []


async def _target_moved(supervisor: Supervisor) -> int:
    if supervisor.phase not in (Phase.LANDED, Phase.CANCELLED):
        with anyio.move_on_after(1), suppress(Refusal, Unavailable, OSError):
            return await commits_behind(supervisor)
    return 0


class Outcome(View):
    root: str
    state: Phase
    message: str
    line: str

    def lines(self) -> Iterable[str]:
        return filter(None, (self.message, self.line))


def outcome(supervisor: Supervisor, message: str = "", exit_status: int = 0) -> Outcome:
    return Outcome(
        root=supervisor.identity.id,
        state=supervisor.phase,
        message=message,
        line=status.line(supervisor),
        exit_status=exit_status,
    )
