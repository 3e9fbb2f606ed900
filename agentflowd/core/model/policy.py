"""A policy: who may do the work, with what, and within which limits."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from agentflowd.core.common import Value
from agentflowd.core.common.hostnames import Hosts, Port
from agentflowd.core.model.field_types import (
    Count,
    Duration,
    Glob,
    Identifier,
    Line,
    ProviderName,
    Role,
    RunnerName,
    Text,
    VariableName,
)


class Route(Value):
    provider: ProviderName
    model: Line | None = None
    effort: Line | None = None
    roles: tuple[Role, ...] = ("coding", "research", "review")
    command: tuple[str, ...] = ()
    env: tuple[VariableName, ...] = ()
    args: tuple[str, ...] = ()
    fallback: Identifier | None = Field(
        None, description="The route that takes over when the provider does not know this model."
    )

    @field_validator("provider")
    @classmethod
    def _is_known(cls, name: str, info: ValidationInfo) -> str:
        """Whoever reads a policy's text gives the providers' names as the context."""
        if isinstance(known := info.context, tuple) and name not in known:
            raise PydanticKnownError("literal_error", {"expected": " or ".join(map(repr, known))})
        return name


def answer_channel(provider: str) -> str:
    if provider == "command":
        return "Write this JSON to `$AGENTFLOW_INBOX/result.json`, then exit."
    return "Your final answer is this JSON object, and nothing else."


class Permissions(Value):
    push: bool = False
    merge: bool = False
    hosted_tests: bool = False
    hosted_mutation: bool = False


class Sandbox(Value):
    mode: Literal["auto", "bubblewrap", "landlock", "seatbelt", "off"] = "auto"
    writable: tuple[Line, ...] = ()
    readable: tuple[Line, ...] = Field(
        (), description="Folders to show that are hidden by default."
    )
    network: Hosts = Field((), description='Hosts beyond the default list, or "open".')
    ports: tuple[Port, ...] = Field(
        (), max_length=200, description="Services on this machine's loopback."
    )
    sockets: tuple[Line, ...] = ()
    env: tuple[VariableName, ...] = ()
    hosted_env: tuple[VariableName, ...] = Field(
        (), description="Credentials for tasks with hosted_mutation and for hosted-runtime checks."
    )

    @property
    def is_open(self) -> bool:
        """Whether runs have this machine's own network."""
        return self.mode == "off" or self.network == "open"


class Limits(Value):
    launch_multiplier: Annotated[float, Field(ge=1, le=1000)] = 2
    same_approach_failures: Count = 2
    rotate_after_tasks: Count = 4
    rotate_after_phases: Count = 2
    timeout: Duration = 2 * 3600
    silence: Duration = 15 * 60
    check_timeout: Duration = 3600
    continuations: Count = 12
    backoff: Duration = Field(30, description="The first wait after an outage; it then doubles.")
    spend_usd: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class Policy(Value):
    max_workers: Count = 4
    max_checks: Count | None = Field(
        None, description="Check runs at once. Unset, it follows the machine's load."
    )
    setup: Text | None = None
    verify: Text | None = None
    shared: tuple[Glob, ...] = ()
    regenerate: Text | None = Field(None, description="Rebuilds shared files after a conflict.")
    copy_ignored: tuple[Glob, ...] = Field(
        (), description="Ignored files of the checkout that every worktree needs."
    )
    runner: RunnerName = "local"
    check_lanes: tuple[Literal["architecture-specific", "manual-ui"], ...] = Field(
        (), description="Lanes, beyond the local ones, in which a check counts as evidence."
    )
    remote: Line = "origin"
    signoff: bool = Field(False, description="Ends each commit with the committer's Signed-off-by.")
    routes: dict[Identifier, Route] = Field(default_factory=dict)
    permissions: Permissions = Permissions()
    sandbox: Sandbox = Sandbox()
    limits: Limits = Limits()
    package_limits: dict[str, Count] = Field({}, description='Bytes, by "class/provider".')

    @property
    def baseline(self) -> str:
        """What runs on the approved commit, after `setup`."""
        return self.verify or "true"
