"""The parts of GitHub's replies that are used. A reply of another shape proves nothing."""

from typing import Any, Literal, TypeVar

from pydantic import AliasPath, BaseModel, Field, ValidationError

from agentflowd.core.model.workflow_runs import Pull, WorkflowRun
from agentflowd.ports import Unavailable

Reply = TypeVar("Reply", bound=BaseModel)


def read(shape: type[Reply], content: Any) -> Reply:
    try:
        return shape.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its top"
        raise Unavailable(f"GitHub's reply is malformed at {place}: {fault['msg']}.") from error


class RunReply(BaseModel):
    id: int
    attempt: int = Field(1, alias="run_attempt")
    workflow_id: int
    path: str
    name: str | None = None
    event: str
    branch: str | None = Field(alias="head_branch")
    commit: str = Field(alias="head_sha")
    status: str | None
    conclusion: str | None
    url: str = Field(alias="html_url")

    def fact(self) -> WorkflowRun:
        path = self.path.partition("@")[0]  # GitHub may append the ref that the file came from.
        mended = {"path": path, "name": self.name or "", "branch": self.branch or ""}
        return WorkflowRun(**self.model_dump() | mended)


class RunsReply(BaseModel):
    total_count: int
    workflow_runs: list[RunReply]


class JobReply(BaseModel):
    id: int
    name: str
    conclusion: str | None


class JobsReply(BaseModel):
    jobs: list[JobReply]


class PullReply(BaseModel):
    number: int
    node_id: str
    url: str = Field(alias="html_url")
    head: str = Field(validation_alias=AliasPath("head", "sha"))
    base: str = Field(validation_alias=AliasPath("base", "ref"))
    state: str
    merged_at: str | None = Field(exclude=True)
    draft: bool = False

    def fact(self) -> Pull:
        state = self.state if self.state in ("open", "closed") else "unknown"
        return Pull(**self.model_dump() | {"state": "merged" if self.merged_at else state})


class PullsReply(BaseModel):
    pulls: list[PullReply]


class RepositoryReply(BaseModel):
    owner: str = Field(validation_alias=AliasPath("owner", "login"))
    default_branch: str
    allow_merge_commit: bool = True
    allow_rebase_merge: bool = True

    @property
    def merge_method(self) -> str:
        """The permitted method that keeps most of the proven commits."""
        if self.allow_merge_commit:
            return "merge"
        return "rebase" if self.allow_rebase_merge else "squash"


class MergeReply(BaseModel):
    merged: Literal[True]


class GraphError(BaseModel):
    message: str


class GraphReply(BaseModel):
    errors: list[GraphError] = []
