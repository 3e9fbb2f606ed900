"""Brings the owner's branch into staging, and staging onto the owner's branch."""

from agentflowd.core import checks, course, evidence, gates, lifecycle, rows
from agentflowd.core.base import Refusal
from agentflowd.core.stages import Closing
from agentflowd.core.state import Phase, Root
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
        await chores_settled(supervisor, "merge")
    return behind


async def chores_settled(supervisor: Supervisor, kind: str) -> None:
    """If they were the root's last open tasks, its final check is waited for too."""
    names = [task.id for task in course.open_chores(supervisor.root, kind)]

    def is_over() -> bool:
        root = supervisor.root
        chores = [root.tasks[name] for name in names]
        moving = (root.index.is_ready(each) or each.id in root.index.active for each in chores)
        closing = (isinstance(each.stage, Closing) for each in chores)
        return supervisor.at_rest or bool(root.index.open and not (any(moving) or any(closing)))

    await supervisor.until(is_over)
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
    lifecycle.check_landable(supervisor.root, partial=partial)
    git, target = supervisor.context.git, supervisor.root.approval.target or ""
    tip = supervisor.root.tip
    if tip == supervisor.root.base and supervisor.root.phase not in lifecycle.FINISHED:
        raise Refusal("not-proven", f"No task has landed on {supervisor.root.branch} yet.")
    if not await git.contains((await _target(supervisor))[0], tip):
        tip = await proven_tip(supervisor, partial=partial)
        await git.fast_forward(target, tip)
    await supervisor.command(lambda root: lifecycle.deliver(root, tip, target))
    return tip


async def proven_tip(supervisor: Supervisor, *, partial: bool) -> str:
    """With no target branch there is nothing to merge first, and only a pull request can follow."""
    merged = supervisor.root.approval.target and await sync(supervisor)
    moved, root = await drift(supervisor), supervisor.root
    if moved and moved[1]:
        raise Refusal(
            "not-proven",
            f"{root.approval.target} has moved, and merging it into {root.branch} is not done: "
            "see `agentflowctl status`.",
        )
    if merged and root.phase is Phase.RUNNING and not partial:
        raise Refusal(
            "not-proven",
            f"{root.approval.target} had moved and is now merged in, and CI has yet to pass on "
            "that commit: `agentflowctl wait`, then land again.",
        )
    lifecycle.check_landable(root, partial=partial)
    tip, held = root.tip, _landed_commits(root)
    if root.phase not in lifecycle.FINISHED:
        if failures := gates.unrepaired(root) or await _failures_of_landed_work(supervisor):
            raise Refusal("not-proven", "\n\n".join(failures[:5]))
        if not held <= _landed_commits(supervisor.root):
            raise Refusal("not-proven", "Work was rejected while it was being checked: land again.")
    return tip


async def _failures_of_landed_work(supervisor: Supervisor) -> list[str]:
    root = supervisor.root
    landed = rows.of_landed_work(root)
    seen = (evidence.latest(root, row) for row in landed if row.means == "outside")
    failures = [str(each) for each in seen if each and not each.passed]
    checked = [row for row in landed if row.needs_final_run and row.row.local]
    orders = [checks.order_for(root, row) for row in checked]
    trials = await supervisor.context.checker.prove(root.tip, root.base, orders)
    return failures + [
        f"Row {row.key} now fails. {trial.account()}"
        for row, trial in zip(checked, trials, strict=True)
        if not trial.passed
    ]


def _landed_commits(root: Root) -> set[str]:
    return {commit for task in root.tasks.values() for commit in task.landed}


async def _target(supervisor: Supervisor) -> tuple[str, int]:
    root = supervisor.root
    if found := await drift(supervisor):
        return found
    cause = f"The branch {root.approval.target} is gone" if root.approval.target else None
    raise Refusal(
        "no-target",
        f"{cause or 'No branch was checked out at approval'}: merge {root.branch} yourself.",
    )
