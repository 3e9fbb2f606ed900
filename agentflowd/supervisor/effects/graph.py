"""Claims and dispositions are intended in the journal, then confirmed by the graph."""

from agentflowd.core import audit, claims, effects
from agentflowd.core.events.root import Recorded
from agentflowd.core.events.tasks import ClaimConfirmed
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.context import Context


async def claim(context: Context, effect: effects.Claim) -> Rule:
    await context.graph.claim(effect.task, effect.actor)
    return just(ClaimConfirmed(task=effect.task))


async def record(context: Context, effect: effects.Record) -> Rule:
    await context.graph.record(effect.entry)
    if claims.end_with_this_entry(context.root):
        # Delivered work keeps its claim, so that it can land if the root is resumed.
        await context.graph.release(but=claims.held(context.root))
    return just(Recorded(key=effect.entry.key))


async def survey(context: Context, effect: effects.Survey) -> Rule:
    listing = await context.graph.listing()
    return lambda root: audit.surveyed(root, listing)
