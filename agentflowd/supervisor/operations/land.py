"""Brings the owner's branch into staging, and staging onto the owner's branch."""

from agentflowd.core import checks, course, lifecycle, rows
from agentflowd.core.base import Refusal
from agentflowd.supervisor.root import Supervisor


async def drift(supervisor: Supervisor) -> tuple[str, int] | None:
    """The target branch's commit, and how many of its commits staging lacks."""
    root, git = supervisor.root, supervisor.context.git
    commit = (
        await git.resolve(f"refs/heads/{root.approval.target}") if root.approval.target else None
    )
    if not commit:
        return None
    return commit, 0 if commit in (root.base, root.tip) else await git.count(root.tip, commit)


async def sync(supervisor: Supervisor) -> int:
    """Return when the merge has landed and been proven, or needs the owner."""
    commit, behind = await _target(supervisor)
    if behind:
        target = supervisor.root.approval.target or ""
        await supervisor.command(lambda root: course.sync(root, target, commit))

        def is_over() -> bool:
            root = supervisor.root
            merging = course.is_merging(root, commit)
            return supervisor.at_rest or (not merging and bool(root.index.open))

        await supervisor.until(is_over)
        await supervisor.flushed()
    return behind


async def land(supervisor: Supervisor, *, partial: bool) -> str:
    lifecycle.check_landable(supervisor.root, partial=partial)
    git, target = supervisor.context.git, supervisor.root.approval.target or ""
    if await git.contains((await _target(supervisor))[0], supervisor.root.tip):
        tip = supervisor.root.tip
    else:
        tip = await _proven_tip(supervisor, partial=partial)
        await git.fast_forward(target, tip)
    await supervisor.command(lambda root: lifecycle.deliver(root, tip, target))
    return tip


async def _proven_tip(supervisor: Supervisor, *, partial: bool) -> str:
    await sync(supervisor)
    root = supervisor.root
    if (await _target(supervisor))[1]:
        raise Refusal(
            "not-proven",
            f"{root.approval.target} has moved, and merging it into {root.branch} is not done: "
            "see `agentflowctl status`.",
        )
    lifecycle.check_landable(root, partial=partial)
    tip = root.tip
    if root.phase not in lifecycle.FINISHED:
        orders = [checks.order_for(root, row) for row in rows.of_landed_tasks(root)]
        for trial in await supervisor.context.checker.prove(tip, root.base, orders):
            if not trial.passed:
                raise Refusal("not-proven", f"A landed task's check now fails. {trial.account()}")
    return tip


async def _target(supervisor: Supervisor) -> tuple[str, int]:
    root = supervisor.root
    if found := await drift(supervisor):
        return found
    cause = f"The branch {root.approval.target} is gone" if root.approval.target else None
    raise Refusal(
        "no-target",
        f"{cause or 'No branch was checked out at approval'}: merge {root.branch} yourself.",
    )
