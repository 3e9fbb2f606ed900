"""Routes that sync, land and retire a root."""

from anyio import to_thread

from agentflowd.api.replies import AllRoots, Body, Chosen, Repo, RootId, router
from agentflowd.core.model.field_types import Line
from agentflowd.core.staging import syncs_and_reverts
from agentflowd.supervisor.operations import clean as cleaning
from agentflowd.supervisor.operations import land as landing
from agentflowd.supervisor.operations import pull_request
from agentflowd.supervisor.operations import sync as syncing
from agentflowd.supervisor.operations.land import Errand
from agentflowd.views.base import NOT_PROVEN
from agentflowd.views.land import Cleaned, Landed, landed
from agentflowd.views.status import Outcome, outcome


class Sync(Body):
    onto: Line | None = None  # Another branch than the one that was current at approval.


class Land(Sync):
    partial: bool = False
    squash: bool = False
    accept: tuple[str, ...] = ()  # The commits of the resolutions that the owner agrees to.


class Clean(Body):
    dry_run: bool = False
    drop: tuple[str, ...] = ()  # The roots whose unlanded work the owner agrees to lose.


class LandPull(Land):
    merge: bool = False


@router.changes("/sync")
async def sync(chosen: Chosen, body: Sync) -> Outcome:
    found, root = await syncing.sync(chosen, body.onto), chosen.root
    if found.is_current:
        return outcome(chosen, f"{root.branch} already has all of {found.target}.")
    if syncs_and_reverts.unfinished(root, "merge"):
        return outcome(chosen, "The sync is not done yet: see `agentflowctl status`.", NOT_PROVEN)
    said = [f"Took in your commits on {root.branch}."] * (found.staged != found.known)
    said += [f"{root.branch} now builds on {found.target} at {found.onto[:12]}."] * found.has_moved
    broken = await syncing.broken_rows(chosen)
    return outcome(chosen, "\n\n".join((" ".join(said), *broken[:5])), NOT_PROVEN if broken else 0)


@router.changes("/land")
async def land(chosen: Chosen, body: Land) -> Landed:
    """A refusal has changed nothing. Without `commit` in the reply, the target has not moved."""
    errand = landing.Errand(chosen, **dict(body))
    await landing.land(errand)
    return landed(errand)


@router.changes("/clean")
async def clean(roots: AllRoots, body: Clean, repo: Repo = None, root: RootId = None) -> Cleaned:
    async with roots.approving:
        found = await roots.matching(repo, root)
        retired, kept = await cleaning.clean(roots, found, body.drop, dry_run=body.dry_run)
        if not body.dry_run:
            in_use = [each.identity.git_dir for each in roots.all.values()]
            await to_thread.run_sync(roots.world.machine.layers.trim, in_use)
    dropped = {name: commits for name, commits in retired.items() if commits}
    return Cleaned(dry_run=body.dry_run, retired=list(retired), dropped=dropped, kept=kept)


@router.changes("/land/pr")
async def land_pull_request(chosen: Chosen, body: LandPull) -> Landed:
    errand = Errand(chosen, **body.model_dump(exclude={"merge"}))
    if not (pull := await pull_request.land(errand, merge=body.merge)):
        return landed(errand)
    how = f"merged into {pull.base}" if pull.state == "merged" else "ready for review"
    return landed(errand, f"{pull.url} is {how}, at {pull.head[:12]}.")
