"""`land --pr`: hands the finished work to GitHub, and merges it there on the owner's order."""

from agentflowd.core.ci import pull_request
from agentflowd.core.common import Refusal
from agentflowd.core.model import Phase
from agentflowd.core.model.workflow_runs import Pull
from agentflowd.core.staging import ready_to_land, syncs_and_reverts
from agentflowd.ports import Forge
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.gates import forge_of, publish, upstream_of
from agentflowd.supervisor.operations import sync
from agentflowd.supervisor.operations.land import Errand, proven


async def land(errand: Errand, *, merge: bool) -> Pull | None:
    """None if the errand stopped, or must ask first."""
    supervisor = errand.supervisor
    pull_request.check_permitted(supervisor.root, merge=merge)
    async with errand.turn():
        ready_to_land.check_landable(supervisor.root, partial=errand.partial)
        context = supervisor.context
        forge = await forge_of(context)
        pull = await forge.find_pull(context.root.branch)
        # A person may have merged it, or an earlier order whose answer never came.
        if not (pull and pull.state == "merged" and pull.head == context.root.tip):
            tip = await _proven_tip(errand)
            if merge and await errand.must_ask():
                return None
            pull = await _offer(context, forge, tip)
            if not merge:
                return pull
            await _refuse_if_base_moved(context, pull)
            await forge.merge(pull, pull.head, squash=errand.squash)
        head, place = pull.head, f"{forge.repository}:{pull.base}"
        if supervisor.root.phase is not Phase.LANDED:
            await supervisor.command(lambda root: errand.deliver(root, head, head, place))
        errand.commit = head
        return pull.model_copy(update={"state": "merged"})
    return None


async def _proven_tip(errand: Errand) -> str:
    """A pull request needs no branch of the owner's, but keeps up with the one that there is."""
    supervisor = errand.supervisor
    if errand.onto or supervisor.root.target:
        found = await sync.survey(supervisor, errand.onto)
        is_retargeted = errand.onto not in (None, supervisor.root.target)
        if (
            is_retargeted
            or not found.is_current
            or syncs_and_reverts.unfinished(supervisor.root, "merge")
        ):
            await errand.catch_up(found)
    elif len(set(tips := await sync.staged_tip(supervisor))) > 1:
        base = supervisor.root.base
        await errand.catch_up(ready_to_land.Divergence("HEAD", base, *tips, fork=base, commits=[]))
    standing = ready_to_land.Standing.of(supervisor.root)
    await proven(supervisor, standing.tip, supervisor.root.base, is_new=False)
    standing.check(supervisor.root)
    return standing.tip


async def _offer(context: Context, forge: Forge, tip: str) -> Pull:
    """The pull request, ready for review, with the proven commit as its head."""
    body = pull_request.body(context.root)
    pull = await publish(context, forge, tip)
    if not pull:
        raise Refusal("nothing-to-land", f"GitHub's base branch already has all of {tip[:12]}.")
    for pause in (0.25, 0.5, 1, 2, 4):  # GitHub moves the head a moment after the push.
        if pull.head != tip:
            await context.clock.sleep_until(context.clock.now() + pause)
            pull = await forge.pull(pull.number)
    if pull.head != tip:
        raise Refusal(
            "not-proven",
            f"The head of {pull.url} is {pull.head[:12]}, not the proven {tip[:12]}: try again.",
        )
    await forge.describe(pull, body)
    await forge.ready(pull)
    return pull


async def _refuse_if_base_moved(context: Context, pull: Pull) -> None:
    """GitHub guards only the head, and would merge it with commits that nothing has checked."""
    base = await upstream_of(context).tip(pull.base)
    if not (
        base and await context.git.resolve(base) and await context.git.contains(pull.head, base)
    ):
        raise Refusal(
            "not-proven",
            f"{pull.url} is ready, but {pull.base} has moved on GitHub. Pull {pull.base} and run "
            "this again, which replays the work on it and re-checks; or merge on GitHub.",
        )
