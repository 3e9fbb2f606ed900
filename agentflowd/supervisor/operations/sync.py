"""Brings the staging branch up to date with the owner's commits, on it and on their own branch."""

from agentflowd.core.common import Refusal
from agentflowd.core.flow import moved_repository, phases
from agentflowd.core.model import Phase, Reason
from agentflowd.core.model.records import ChoreKind
from agentflowd.core.proof import checks
from agentflowd.core.staging import ready_to_land, syncs_and_reverts
from agentflowd.core.staging.ready_to_land import Divergence
from agentflowd.supervisor import replaying
from agentflowd.supervisor.effects.branch import current_tip
from agentflowd.supervisor.root import Supervisor


async def survey(supervisor: Supervisor, branch: str | None) -> Divergence:
    if not await supervisor.has_its_work():
        raise moved_repository.gone(supervisor.root)
    context = supervisor.context
    ref, onto = await _target(supervisor, branch)
    known, staged = await staged_tip(supervisor)
    return Divergence(
        ref, onto, known, staged, *await replaying.unlanded(context, staged, ref, onto)
    )


async def staged_tip(supervisor: Supervisor) -> tuple[str, str]:
    context, root, known = supervisor.context, supervisor.root, supervisor.root.tip
    found = await context.git.resolve(root.ref)
    if found in (None, known) or root.landing or root.tip != known:
        return known, known
    return known, await current_tip(context, known)


async def commits_behind(supervisor: Supervisor) -> int:
    """How many commits the target has gained or lost."""
    root, git = supervisor.root, supervisor.context.git
    commit = await git.resolve(f"refs/heads/{root.target}") if root.target else None
    if not commit and (ref := await git.target(root.target, root.approval.checkout)):
        commit = await git.resolve(ref)
    if not commit or commit in (root.base, root.tip):
        return 0
    return await git.count(root.tip, commit) + await git.count(commit, root.base)


async def sync(supervisor: Supervisor, branch: str | None) -> Divergence:
    """Gives how the branches stood before."""
    async with supervisor.finishing:
        found = await survey(supervisor, branch)
        await catch_up(supervisor, found, branch)
    return found


async def catch_up(supervisor: Supervisor, found: Divergence, branch: str | None) -> None:
    """Return when the staging branch is up to date and proven, or needs the owner."""
    root, git = supervisor.root, supervisor.context.git
    phases.refuse_if_cancelled(root)
    if root.phase is Phase.LANDED and not found.commits:
        if found.is_current:
            return
        raise Refusal("landed", f"{root.id} has landed: there is nothing left to keep in step")
    if root.phase in phases.FINISHED and found.has_moved:
        # Refuses while the branch is checked out, and makes it again if it was deleted.
        await git.move(root.ref, found.staged, await git.resolve(root.ref) and found.staged)

    await supervisor.command(lambda root: ready_to_land.catch_up(root, found, branch))
    await await_git_tasks(supervisor, "merge")


async def await_git_tasks(supervisor: Supervisor, kind: ChoreKind) -> None:
    names = [task.id for task in syncs_and_reverts.unfinished(supervisor.root, kind)]
    await supervisor.until(
        lambda: supervisor.at_rest or syncs_and_reverts.have_settled(supervisor.root, names)
    )
    await supervisor.flushed()


async def broken_rows(supervisor: Supervisor) -> list[str]:
    """Check the landed work again on the tip, and give an account of each row that fails."""
    root = supervisor.root
    if root.phase in phases.FINISHED:
        return []
    if failed := [r.message for r in root.requests.values() if r.reason is Reason.FINAL_CHECK]:
        return failed
    checked = ready_to_land.to_recheck(root)
    orders = [checks.order_for(root, row) for row in checked]
    trials = await supervisor.context.checker.prove(root.tip, root.base, orders)
    return ready_to_land.failures(root, checked, trials)


async def _target(supervisor: Supervisor, branch: str | None) -> tuple[str, str]:
    root, git = supervisor.root, supervisor.context.git
    name = branch or root.target
    ref = await git.target(name, root.approval.checkout)
    if ref and ref != root.ref and (commit := await git.resolve(ref)):
        return ref, commit
    cause = f"There is no branch {name}" if name else "No branch was checked out at approval"
    cause = f"{root.branch} is the staging branch itself" if ref == root.ref else cause
    raise Refusal("no-target", f"{cause}: name the branch for the work with `--onto BRANCH`.")
