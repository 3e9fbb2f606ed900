"""Keeps a root's claims and its lease alive in a graph that others share."""

from collections.abc import Iterable

from agentflowd.core.flow import claims
from agentflowd.core.model import effects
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
