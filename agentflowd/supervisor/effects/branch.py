"""The staging branch. It moves only by compare-and-swap, and no commit on it is ever dropped."""

from agentflowd.core import effects, landing
from agentflowd.core.base import Refusal
from agentflowd.core.events.root import BranchOpened
from agentflowd.core.events.tasks import TipMoved
from agentflowd.core.traversal import Rule, just
from agentflowd.ports import Pruned
from agentflowd.supervisor.context import Context


async def open_branch(context: Context, effect: effects.OpenBranch) -> Rule:
    if await context.git.resolve(context.root.ref) is None:
        await context.git.move(context.root.ref, effect.tip, None)
    tip = await current_tip(context, effect.tip)
    return just(BranchOpened(), *([TipMoved(commit=tip)] if tip != effect.tip else []))


async def advance(context: Context, effect: effects.Advance) -> Rule:
    try:
        await context.git.move(context.root.ref, effect.head, effect.tip)
        tip, landed = effect.head, True
    except Pruned:
        tip, landed = context.root.tip, False  # So the batch is built again.
    except Refusal:
        tip = await current_tip(context, effect.tip)
        if tip == effect.tip != effect.head:
            raise
        landed = await context.git.contains(tip, effect.head)
    return lambda root: landing.advanced(root, tip, landed=landed)


async def current_tip(context: Context, known: str) -> str:
    """Where the branch is, provided that it still holds all that landed."""
    branch = context.root.branch
    tip = await context.git.resolve(context.root.ref)
    if tip is None:
        raise Refusal("no-branch", f"{branch} was deleted. A recheck makes it again, at {known}.")
    if tip != known and not await context.git.contains(tip, known):
        raise Refusal(
            "rewound",
            f"{branch} was moved to {tip[:12]}, which lacks landed work. Rename it or put it back "
            f"with `git branch -f {branch} {known}`.",
        )
    return tip
