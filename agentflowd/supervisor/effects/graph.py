"""Claims and dispositions are intended in the journal, then confirmed and kept in the graph."""

from collections.abc import Iterable

from agentflowd.core.flow import claims
from agentflowd.core.model import effects
from agentflowd.core.model.events.root import Recorded
from agentflowd.core.model.events.tasks import ClaimConfirmed
from agentflowd.core.proof import audit
from agentflowd.core.traversal import Rule, just
from agentflowd.supervisor.context import Context

HEARTBEAT = 60  # Beads lets a claim expire after five minutes.


async def keep_claims(context: Context, effect: effects.KeepClaims) -> Rule:
    await context.clock.sleep_until(context.next_heartbeat)
    fencing = await fence(context)
    context.next_heartbeat = context.clock.now() + HEARTBEAT
    return fencing or just()


async def fence(context: Context, tasks: Iterable[str] | None = None) -> Rule | None:
    """The rule that stops those of the tasks whose claims are lost, if any are."""
    if not context.root.approval.source:
        return None
    held = claims.held(context.root, tasks)
    reasons = await context.graph.keep(held)
    return (lambda root: claims.lost(root, held, reasons)) if reasons else None


async def claim_gate(context: Context, task: str) -> None:
    """A CI gate has no launch, but the graph may still hold back its push."""
    root = context.root
    if root.approval.source:
        await context.graph.claim(task, f"agentflowd-{root.continuity}-{task}")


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
