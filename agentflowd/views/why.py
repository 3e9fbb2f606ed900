"""All that explains one task: what it waits for, what it has been through, and what to do."""

from collections.abc import Iterator

from pydantic import BaseModel

from agentflowd.core.common import one_line
from agentflowd.core.flow import requests
from agentflowd.core.flow.relatives import first_causes
from agentflowd.core.model import Launch
from agentflowd.core.model.stages import Reviewing
from agentflowd.core.proof import ignored_files
from agentflowd.supervisor.root import Supervisor
from agentflowd.views import tasks
from agentflowd.views.base import View, block, duration, table
from agentflowd.views.requests import RequestView, open_requests

_MOST_CAUSES = 10


class LaunchLine(BaseModel):
    id: str
    task: str
    part: str
    outcome: str  # Or its stage, while it is live.
    started: float
    seconds: float
    model: str | None
    served_model: str | None
    served: str
    pane: str | None
    activity: str


class Cause(BaseModel):
    task: str
    state: str
    why: str


class Why(View):
    styled = True

    task: str
    title: str
    state: str
    why: str
    held_up_by: list[Cause]
    requests: list[RequestView]
    launches: list[LaunchLine]
    last_failure: str
    left_out: str  # New files that git ignores, and where they are kept.

    def lines(self) -> Iterator[str]:
        yield f"{self.task} is {self.state}: {self.why}"
        if self.held_up_by:
            yield "\nAt the start of that chain:"
            yield from table([(each.state, each.task, each.why) for each in self.held_up_by])
        if self.launches:
            yield "\nLaunches:"
            cells = [
                (x.id, x.part, x.outcome, duration(x.seconds), x.served) for x in self.launches
            ]
            for launch, line in zip(self.launches, table(cells), strict=True):
                yield line
                if launch.activity:
                    yield f"      {launch.activity}"
        if self.left_out:
            yield f"\n{self.left_out}"
        asked = "".join(request.message for request in self.requests)
        if self.last_failure and self.last_failure not in asked and self.state != "done":
            yield f"\nWhy it last went back to its writer:\n{block(self.last_failure)}"
        if self.requests:
            yield "\nWaiting for you (answer with one of these commands):"
            yield from (line for request in self.requests for line in request.lines())


def explain(supervisor: Supervisor, name: str, *, name_root: bool) -> Why:
    root, task, now = supervisor.root, supervisor.root.task(name), supervisor.world.clock.now()
    causes = first_causes(root, task)[:_MOST_CAUSES]
    may_start = any(
        root.index.is_ready(t) or isinstance(t.stage, Reviewing) for t in (task, *causes)
    )
    holding = requests.holding(root) if may_start else None
    concerned = {each.id for each in (task, *causes)}
    launches = (root.launches[each] for each in task.launches)
    return Why(
        task=name,
        title=task.spec.label,
        state=tasks.state_of(root, task),
        why=tasks.why(root, task, now),
        held_up_by=[
            Cause(task=each.id, state=tasks.state_of(root, each), why=tasks.why(root, each, now))
            for each in causes
        ],
        requests=[
            request
            for request in open_requests(supervisor, name_root=name_root)
            if request.task in concerned or (holding and request.id == holding.id)
        ],
        launches=[launch_line(supervisor, each, now) for each in launches if each.started],
        last_failure=task.feedback,
        left_out=ignored_files.for_owner(task),
    )


def launch_line(supervisor: Supervisor, launch: Launch, now: float) -> LaunchLine:
    is_heard = launch.stage == "running" and not (supervisor.problem or supervisor.opening)
    activity = supervisor.context.runner_of(launch).activity(launch.id) if is_heard else ""
    return LaunchLine(
        id=launch.id,
        task=launch.task,
        part=tasks.part_of(launch),
        outcome=tasks.outcome_of(launch),
        started=launch.started or now,
        seconds=(launch.ended or now) - (launch.started or now),
        model=launch.model,
        served_model=launch.served_model,
        served=tasks.model_of(launch),
        pane=launch.pane,
        activity=one_line(activity, 200),
    )
