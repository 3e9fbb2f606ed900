"""Puts the root's commits on the owner's branch as it is now.

All of it is tried out first: the replay, the checkout and the checks. So a refusal has changed
nothing. Only what needs an agent, CI or the owner's evidence goes through the staging branch.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agentflowd.core.ci import gates
from agentflowd.core.common import Refusal
from agentflowd.core.flow import phases
from agentflowd.core.model import Events, Phase, Root
from agentflowd.core.model.facts import Merge
from agentflowd.core.model.records import Delivery, Landing
from agentflowd.core.proof import checks
from agentflowd.core.proof.check_runs import Trial
from agentflowd.core.proof.rows import PlacedRow
from agentflowd.core.staging import commit_messages, ready_to_land, syncs_and_reverts
from agentflowd.core.staging.ready_to_land import Divergence
from agentflowd.supervisor import replaying
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.lock_files import regenerated
from agentflowd.supervisor.operations import sync
from agentflowd.supervisor.operations.resolution_diffs import Resolution, resolution
from agentflowd.supervisor.root import Supervisor

_MOST_ROUNDS = 5
_TRIAL = "_trial"  # No task can have this id.


@dataclass
class Errand:
    """One `land`: what was asked, and how far it came."""

    supervisor: Supervisor
    partial: bool = False
    squash: bool = False
    onto: str | None = None
    accept: Collection[str] = ()  # The commits of the resolutions that the owner has seen.

    has_changed_root: bool = False
    stopped: Refusal | None = None
    unseen: list[Resolution] = field(default_factory=list)
    survey: Divergence | None = None
    commit: str | None = None  # What the target now has.

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Once the root has changed, what stops the errand is an outcome, and no refusal."""
        async with self.supervisor.finishing:
            try:
                yield
            except Refusal as refusal:
                if not self.has_changed_root:
                    raise
                self.stopped = refusal

    async def catch_up(self, found: Divergence) -> None:
        await sync.catch_up(self.supervisor, found, self.onto)
        self.has_changed_root = True
        ready_to_land.check_synced(self.supervisor.root, found.target, partial=self.partial)

    async def must_ask(self) -> bool:
        resolved = ready_to_land.resolutions(self.supervisor.root)
        unseen = (task for task in resolved if task.kept.commit not in self.accept)
        self.unseen = [await resolution(self.supervisor.context.git, task) for task in unseen]
        return bool(self.unseen)

    def deliver(
        self, root: Root, tip: str, commit: str, target: str, how: Delivery | None = None
    ) -> Events:
        return ready_to_land.deliver(root, tip, target, commit, self.accept, how)


async def land(errand: Errand) -> None:
    async with errand.turn():
        context = errand.supervisor.context
        for _ in range(_MOST_ROUNDS):
            began = context.world.clock.now()
            try:
                if await _attempt(errand):
                    return
            except Refusal as refusal:
                if not await _was_disturbed(errand.supervisor, refusal, began):
                    raise
            finally:
                await context.git.delete_refs(context.root.kept_ref(_TRIAL, "*"))
        raise Refusal("not-proven", "A branch keeps moving, or `git gc` keeps pruning: land again.")


async def _hold(context: Context, commit: str) -> None:
    """Or a gc would prune it during the checks, or just as the owner's branch moves to it."""
    await context.git.move(context.root.kept_ref(_TRIAL, commit), commit, None)


async def proven(
    supervisor: Supervisor, commit: str, base: str, *, is_new: bool
) -> list[tuple[PlacedRow, Trial]]:
    """Refuses unless the rows pass on the commit. `is_new`: no check has seen its tree."""
    root = supervisor.root
    is_finished = root.phase in phases.FINISHED
    if is_finished and not is_new:
        return []
    if not is_finished and (red := gates.unrepaired(root)):
        raise Refusal("not-proven", "\n\n".join(red[:5]))
    rows = ready_to_land.to_recheck(root)
    orders = [checks.order_for(root, row) for row in rows]
    orders += checks.verifying(root) if is_new else ()
    trials = await supervisor.context.checker.prove(commit, base, orders)
    ready_to_land.check_passed(root, rows, trials, is_new=is_new)
    return list(zip(rows, trials, strict=False))


async def _was_disturbed(supervisor: Supervisor, refusal: Refusal, since: float) -> bool:
    """By a branch that moved, or a gc that pruned the commits on trial."""
    if refusal.reason == "git-failed":
        return await supervisor.context.git.last_gc() > since
    return refusal.reason == "target-moved"


async def _attempt(errand: Errand) -> bool:
    """False: the staging branch has caught up, and it is time to look again."""
    supervisor, root, git = errand.supervisor, errand.supervisor.root, errand.supervisor.context.git
    ready_to_land.check_landable(root, partial=errand.partial)
    ready_to_land.check_not_empty(root)
    standing = ready_to_land.Standing.of(root)
    errand.survey = found = await sync.survey(supervisor, errand.onto)
    if not found.commits:
        if root.phase is not Phase.LANDED:
            await supervisor.command(
                lambda r: errand.deliver(r, found.known, found.onto, found.target)
            )
        errand.commit = found.onto
        return True
    merge = await _merged(supervisor, found)
    await git.fast_forward(found.ref, merge.commit, found.onto, True)
    is_new = merge.tree != await git.tree(found.known)
    needs_others = merge.conflicts or (is_new and not ready_to_land.checks_suffice(root))
    if needs_others or syncs_and_reverts.unfinished(root, "merge"):
        await errand.catch_up(found)
        return False
    if not await errand.must_ask():
        await _move(errand, found, merge.commit, standing, is_new=is_new)
    return True


async def _merged(supervisor: Supervisor, found: Divergence) -> Merge:
    context, staged = supervisor.context, found.staged
    if not found.has_moved:
        return Merge(commit=staged, tree=await context.git.tree(staged))
    merge = await context.git.combine(staged, found.onto, "Trial", [found.onto], found.fork)
    merge = await regenerated(context, merge, found.onto)
    await _hold(context, merge.commit)
    return merge


async def _move(
    errand: Errand,
    found: Divergence,
    result: str,
    standing: ready_to_land.Standing,
    *,
    is_new: bool,
) -> None:
    supervisor, context = errand.supervisor, errand.supervisor.context
    root, git = context.root, context.git
    rest = (
        f"{syncs_and_reverts.sync_title(found.target)}\n\n{commit_messages.trailers(root, 'land')}"
    )
    head, replay = await replaying.replayed(
        context, found.staged, found.commits, found.onto, result, rest
    )
    await _hold(context, head)
    commit, date = head, None
    if errand.squash:
        message = commit_messages.squashed(root, found.commits)
        commit, _ = await replaying.replayed(context, found.staged, [], found.onto, head, message)
        await _hold(context, commit)
        date = next((each.author.date for each in await git.log(commit, [found.onto])), None)
    how = Delivery(
        commits=tuple(c.commit for c in found.commits), onto=found.onto, squashed_at=date
    )
    seen = await proven(supervisor, commit, found.onto, is_new=is_new)
    if standing.finished_at and (await sync.staged_tip(supervisor))[1] != found.staged:
        raise Refusal("target-moved", f"{root.branch} has moved meanwhile.")
    standing.check(supervisor.root)
    await git.fast_forward(found.ref, commit, found.onto)
    errand.commit = commit

    def record(root: Root) -> Events:
        yield from ready_to_land.retarget(root, errand.onto)
        # The same tree keeps its proof, also that which only CI or the owner can give.
        if is_new and standing.finished_at and root.tip == found.known:
            yield from ready_to_land.follow(
                root, Landing(head=head, commits={}, replay=replay), seen
            )
        yield from errand.deliver(root, found.known, commit, found.target, how)

    await supervisor.command(record)
    await supervisor.until(lambda: not root.landing or supervisor.at_rest or supervisor.problem)
    await supervisor.flushed()
