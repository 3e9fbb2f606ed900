"""Claims and dispositions are intended in the journal, then confirmed by the graph."""

from agentflowd.core.flow import claims
from agentflowd.core.model import effects
from agentflowd.core.model.events.root import Recorded
from agentflowd.core.model.events.tasks import ClaimConfirmed
from agentflowd.core.proof import audit
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.context import Context


async def claim(context: Context, effect: effects.Claim) -> Rule:
    await context.graph.claim(effect.task, effect.actor)
    return just(ClaimConfirmed(task=effect.task))


async def record(context: Context, effect: effects.RecordInGraph) -> Rule:
    await context.graph.record(effect.entry)
    if claims.end_with_this_entry(context.root):
        # Delivered work keeps its claim, so that it can land if the root is resumed.
        await context.graph.release(but=claims.held(context.root))
    return just(Recorded(key=effect.entry.key))


async def survey(context: Context, effect: effects.Survey) -> Rule:
    listing = await context.graph.listing()
    return lambda root: audit.surveyed(root, listing)
