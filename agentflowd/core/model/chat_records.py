"""What the owner's own chat puts on a root's record: native claims, rotations and usage."""

from typing import Annotated, Literal

from pydantic import Field

from agentflowd.core.common import Value
from agentflowd.core.common.base import Prose
from agentflowd.core.model.field_types import Count, ProviderName
from agentflowd.core.model.records import Decision

# Starts every claim token, and no owner key.
TOKEN_PREFIX = "claim_"

Presence = Literal["present", "absent", "unobservable"]
Source = Literal["dashboard", "usage-command", "invoice", "config", "list-price", "estimate"]
Credits = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class NativeTerms(Value):
    """What the owner approved a subagent to do."""

    provider: ProviderName
    base: str
    contract_digest: str
    decision: Decision


class Sighting(Value):
    provider: ProviderName
    session: Prose
    state: Presence
    observer: Prose
    at: float


class Receipt(Value):
    head: str
    result_digest: str


class NativeClaim(Value):
    """One generation of a task's claim. A new claim inherits nothing from it."""

    generation: int
    actor: str
    token_digest: str
    terms: NativeTerms | None = None
    sighting: Sighting | None = None
    receipt: Receipt | None = None


class Rotation(Value):
    """The progress at the last rotation, and the thresholds that the owner gave in place of the
    policy's."""

    number: int = 0
    tasks: int = 0
    phases: int = 0
    after_tasks: Count | None = None
    after_phases: Count | None = None


class UsageRecord(Value):
    """A provider's running totals for this root. Each stands until a later record gives it."""

    provider: ProviderName
    source: Source
    allowance: Credits | None = None
    actual: Credits | None = None
    estimated: Credits | None = None
