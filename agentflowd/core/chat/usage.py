"""What a root used. An allowance, an actual figure and an estimate never stand for each other."""

from collections.abc import Iterable
from dataclasses import dataclass

from agentflowd.core.common import Refusal
from agentflowd.core.model import Events, Launch, Root
from agentflowd.core.model.chat_records import Source, UsageRecord
from agentflowd.core.model.events.chat import UsageRecorded
from agentflowd.core.model.facts import Usage
from agentflowd.core.model.field_types import ProviderName

AUTHORITATIVE: tuple[Source, ...] = ("dashboard", "usage-command", "invoice")


@dataclass(slots=True)
class Credits:
    allowance: float | None = None
    actual: float | None = None
    actual_source: Source | None = None
    estimated: float | None = None
    overshoot: float | None = None


def record(root: Root, given: UsageRecord) -> Events:
    if (given.allowance, given.actual, given.estimated) == (None, None, None):
        raise Refusal(
            "no-figure", "give --allowance-credits, --actual-credits or --estimated-credits"
        )
    if given.actual is not None and given.source not in AUTHORITATIVE:
        raise Refusal(
            "not-authoritative",
            f"an actual figure needs the provider's own word ({', '.join(AUTHORITATIVE)}), and "
            f"this is from {given.source}: give it with --estimated-credits",
        )
    yield UsageRecorded(record=given)


def credits(root: Root) -> dict[ProviderName, Credits]:
    found: dict[ProviderName, Credits] = {}
    for given in root.usage_records:
        known = found.setdefault(given.provider, Credits())
        if given.allowance is not None:
            known.allowance = given.allowance
        if given.estimated is not None:
            known.estimated = given.estimated
        if given.actual is not None:
            known.actual, known.actual_source = given.actual, given.source
        if known.actual is not None and known.allowance is not None:
            known.overshoot = round(max(0.0, known.actual - known.allowance), 6)
    return found


def total(launches: Iterable[Launch]) -> Usage:
    used = [launch.usage for launch in launches if launch.usage]
    prices = [each.list_price_usd for each in used if each.list_price_usd is not None]
    return Usage(
        input_tokens=sum(each.input_tokens for each in used),
        cached_tokens=sum(each.cached_tokens for each in used),
        output_tokens=sum(each.output_tokens for each in used),
        list_price_usd=sum(prices) if prices else None,
    )


def unpriced(root: Root) -> int:
    """Finished launches of agents that reported no price, which the spend cap cannot see."""
    return sum(
        launch.provider != "command" and not (launch.usage and launch.usage.list_price_usd)
        for launch in root.launches.values()
        if launch.outcome not in (None, "unstarted")
    )


def is_delivery(launch: Launch) -> bool:
    """Only intake sets these, in the step that matches a result to its contract and spends it."""
    accepted = launch.outcome in ("accepted", "approve", "changes-requested")
    return accepted and bool(launch.contract_digest and launch.result_digest)
