"""`land --pr`: hands the proven work to GitHub, and merges it there on the owner's order."""

from agentflowd.core import delivery, pull_request
from agentflowd.core.base import Refusal
from agentflowd.core.ci import Pull
from agentflowd.github.port import Forge
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.effects.gates import forge_of, publish, upstream_of
from agentflowd.supervisor.operations.land import proven_tip
from agentflowd.supervisor.root import Supervisor


async def land(supervisor: Supervisor, *, partial: bool, merge: bool) -> Pull:
    pull_request.check_permitted(supervisor.root, merge=merge)
    delivery.check_landable(supervisor.root, partial=partial)
    context = supervisor.context
    forge = await forge_of(context)
    pull = await forge.find_pull(context.root.branch)
    # A person may have merged it, or an earlier order whose answer never came.
    if not (pull and pull.state == "merged" and pull.head == context.root.tip):
        pull = await _offer(context, forge, await proven_tip(supervisor, partial=partial))
        if not merge:
            return pull
        await _refuse_if_base_moved(context, pull)
        await forge.merge(pull, pull.head)
    head, place = pull.head, f"{forge.repository}:{pull.base}"
    await supervisor.command(lambda root: delivery.deliver(root, head, place))
    return pull.model_copy(update={"state": "merged"})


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
            "this again, which merges and re-checks it first; or merge on GitHub.",
        )
