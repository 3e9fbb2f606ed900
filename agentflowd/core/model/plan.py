"""A plan: one goal, its acceptance rows and its tasks."""

from typing import Annotated

from pydantic import Field

from agentflowd.core.common import Value
from agentflowd.core.common.globs import EVERYTHING
from agentflowd.core.model.field_types import (
    Duration,
    Glob,
    Identifier,
    Lane,
    Line,
    Permission,
    RunnerName,
    Scope,
    TaskClass,
    Text,
)

MAX_TASKS = 20_000
_LOCAL_LANES = ("static", "rendered", "local-runtime")


class Row(Value):
    """One thing that must be true, and how it is proven."""

    id: Identifier
    text: Line
    check: Line | None = None
    lane: Lane | None = None
    scope: Scope = "component"
    final: bool = True

    @property
    def needed_lane(self) -> Lane:
        return self.lane or ("local-runtime" if self.check else "static")

    @property
    def local(self) -> bool:
        return self.needed_lane in _LOCAL_LANES


class Triage(Value):
    """Approves in advance who repairs a red gate, and where."""

    route: Identifier = "coding"
    writes: tuple[Glob, ...] = (EVERYTHING,)


class Gate(Value):
    """GitHub workflows that must pass on the staging tip."""

    workflows: Annotated[tuple[Line, ...], Field(min_length=1)]
    deadline: Duration = 3600
    triage: Triage | None = None
    scope: Scope = "component"


class TaskSpec(Value):
    id: Identifier
    title: Text = ""
    prompt: Text = ""
    needs: tuple[Text, ...] = ()
    writes: tuple[Glob, ...] = (EVERYTHING,)
    route: Identifier = "coding"
    declared_class: TaskClass | None = Field(None, alias="class")
    phase: Identifier | None = None
    parent: Text | None = None
    priority: int = Field(0, description="Among ready tasks, a higher one starts first.")
    approach: Identifier | None = None
    review: bool | Identifier = Field(False, description="true, or the route of the review.")
    context: tuple[Glob, ...] = ()
    skills: tuple[Identifier, ...] = ()
    tools: tuple[Line, ...] = ()
    permissions: tuple[Permission, ...] = ()
    timeout: Duration | None = None
    runner: RunnerName | None = None
    ci: Gate | None = None
    acceptance: tuple[Row, ...] = ()

    @property
    def task_class(self) -> TaskClass:
        return self.declared_class or ("external_wait" if self.ci else "coding")

    @property
    def label(self) -> str:
        return self.title or self.prompt.partition("\n")[0][:72] or self.id

    @property
    def boundary(self) -> tuple[str, ...]:
        """Only a coding task may write everywhere by default."""
        reads_only = self.task_class != "coding" and self.writes == (EVERYTHING,)
        return () if reads_only else self.writes

    @property
    def review_route(self) -> str:
        return self.review if isinstance(self.review, str) else "review"


class Plan(Value):
    id: Identifier
    goal: Line
    setup: Text | None = None
    verify: Text | None = None
    acceptance: tuple[Row, ...] = ()
    tasks: Annotated[tuple[TaskSpec, ...], Field(alias="task", min_length=1, max_length=MAX_TASKS)]
