"""Brings the owner's branch into staging, and staging onto the owner's branch."""

from agentflowd.core import checks, chores, delivery, gates, lifecycle
from agentflowd.core.base import Refusal
from agentflowd.core.records import ChoreKind
from agentflowd.supervisor.root import Supervisor


async def target_commit(supervisor: Supervisor) -> str | None:
    target = supervisor.root.approval.target
    return await supervisor.context.git.resolve(f"refs/heads/{target}") if target else None


async def drift(supervisor: Supervisor) -> tuple[str, int] | None:
    """The target branch's commit, and how many of its commits staging lacks."""
    root, git = supervisor.root, supervisor.context.git
    if not (commit := await target_commit(supervisor)):
        return None
    return commit, 0 if commit in (root.base, root.tip) else await git.count(root.tip, commit)


async def commits_behind(supervisor: Supervisor) -> int:
    _, behind = await drift(supervisor) or (None, 0)
    return behind


async def sync(supervisor: Supervisor) -> int:
    """Return when the merge has landed and been proven, or needs the owner."""
    commit, behind = await _target(supervisor)
    if behind:
        target = supervisor.root.approval.target or ""
        await supervisor.command(lambda root: chores.sync(root, target, commit))
        await chores_settled(supervisor, "merge")
    return behind


async def chores_settled(supervisor: Supervisor, kind: ChoreKind) -> None:
    names = [task.id for task in chores.unfinished(supervisor.root, kind)]
    await supervisor.until(
        lambda: supervisor.at_rest or chores.have_settled(supervisor.root, names)
    )
    await supervisor.flushed()


async def broken_rows(supervisor: Supervisor) -> list[str]:
    """Check the landed work again on the tip, and give an account of each row that fails."""
    root = supervisor.root
    if root.phase in lifecycle.FINISHED:
        return []
    if failed := [r.message for r in root.requests.values() if r.reason == "final-check"]:
        return failed
    return await _failures_of_landed_work(supervisor)


async def land(supervisor: Supervisor, *, partial: bool) -> str:
    root, git = supervisor.root, supervisor.context.git
    delivery.check_landable(root, partial=partial)
    delivery.check_not_empty(root)
    tip, target = root.tip, root.approval.target or ""
    commit, _ = await _target(supervisor)
    if not await git.contains(commit, tip):
        tip = await proven_tip(supervisor, partial=partial)
        await git.fast_forward(target, tip)
    await supervisor.command(lambda root: delivery.deliver(root, tip, target))
    return tip


async def proven_tip(supervisor: Supervisor, *, partial: bool) -> str:
    """With no target branch there is nothing to merge first, and only a pull request can follow."""
    merged = bool(supervisor.root.approval.target and await sync(supervisor))
    behind, root = await commits_behind(supervisor), supervisor.root
    delivery.check_synced(root, behind=behind, merged=merged, partial=partial)
    tip, landed = root.tip, delivery.landed_commits(root)
    if root.phase not in lifecycle.FINISHED:
        failures = gates.unrepaired(root) or await _failures_of_landed_work(supervisor)
        delivery.check_rechecked(supervisor.root, landed, failures)
    return tip


async def _failures_of_landed_work(supervisor: Supervisor) -> list[str]:
    root = supervisor.root
    checked = delivery.to_recheck(root)
    orders = [checks.order_for(root, row) for row in checked]
    trials = await supervisor.context.checker.prove(root.tip, root.base, orders, afresh=True)
    return delivery.failures(root, checked, trials)


async def _target(supervisor: Supervisor) -> tuple[str, int]:
    root = supervisor.root
    if found := await drift(supervisor):
        return found
    cause = f"The branch {root.approval.target} is gone" if root.approval.target else None
    raise Refusal(
        "no-target",
        f"{cause or 'No branch was checked out at approval'}: merge {root.branch} yourself.",
    )
