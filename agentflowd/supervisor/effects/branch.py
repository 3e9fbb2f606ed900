"""The staging branch. It moves only by compare-and-swap, and what it replaces is kept."""

from agentflowd.core.common import Refusal
from agentflowd.core.model import effects
from agentflowd.core.model.events.root import BranchOpened
from agentflowd.core.model.events.tasks import TipMoved
from agentflowd.core.model.records import Delivery
from agentflowd.core.staging import commit_messages, merge_queue
from agentflowd.core.traversal import Rule, just
from agentflowd.ports import Pruned
from agentflowd.supervisor import replaying
from agentflowd.supervisor.context import Context


async def open_branch(context: Context, effect: effects.OpenBranch) -> Rule:
    if await context.git.resolve(context.root.ref) is None:
        await context.git.move(context.root.ref, effect.tip, None)
    tip = await current_tip(context, effect.tip)
    return just(BranchOpened(), *([TipMoved(commit=tip)] if tip != effect.tip else []))


async def advance(context: Context, effect: effects.Advance) -> Rule:
    root, git = context.root, context.git
    replay = root.landing and root.landing.replay
    old = replay.former if replay else effect.tip
    if replay:
        await replaying.keep(context, old)
    try:
        await git.move(root.ref, effect.head, old)
        tip, landed = effect.head, True
    except Pruned:
        tip, landed = context.root.tip, False  # So the batch is built again.
    except Refusal:
        tip = await git.resolve(root.ref) or ""
        if tip == old != effect.head:
            raise
        if not (landed := bool(tip) and await _builds_on(context, tip, effect.head, old)):
            tip = await current_tip(context, effect.tip)
    return lambda root: merge_queue.advanced(root, tip, landed=landed)


async def current_tip(context: Context, known: str) -> str:
    """Where the branch is, provided that it still holds all that landed, if only amended."""
    root, git, branch = context.root, context.git, context.root.branch
    tip = await git.resolve(root.ref)
    if tip is None:
        raise Refusal("no-branch", f"{branch} was deleted. A recheck makes it again, at {known}.")
    if tip != known and not await git.contains(tip, known):
        tasks = [
            c for c in await git.log(known, [tip, root.base]) if commit_messages.task_of(root, c)
        ]
        had = Delivery(commits=tuple(each.commit for each in tasks), onto=root.base)
        if not set(had.commits) <= await replaying.held_by(context, tip, known, tasks, [had]):
            raise Refusal(
                "rewound",
                f"{branch} was moved to {tip[:12]}, which lacks landed work. Rename it or put it "
                f"back with `git branch -f {branch} {known}`.",
            )
        await replaying.keep(context, known)
    return tip


async def _builds_on(context: Context, tip: str, head: str, old: str) -> bool:
    """Whether someone committed after our move, not before it. A replay may only drop commits."""
    contains = context.git.contains
    if not await contains(tip, head):
        return False
    return await contains(head, old) or not await contains(tip, old)
