"""Retires a root that is over. Its journal is kept; its worktrees, refs and branch go."""

from agentflowd.core.base import Refusal
from agentflowd.core.state import Phase
from agentflowd.store import shelf
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.roots import Roots


def is_over(supervisor: Supervisor) -> bool:
    return supervisor.phase in (Phase.LANDED, Phase.CANCELLED)


def is_broken(supervisor: Supervisor) -> bool:
    reason = getattr(supervisor.problem, "reason", None)
    return reason in ("journal-damaged", "no-journal", "no-repository")


async def unlanded_work(supervisor: Supervisor) -> list[str]:
    """What retiring would drop that is on no branch of the owner's."""
    if is_broken(supervisor):
        return []  # Nothing of it is dropped: what it holds cannot be known.
    root, git = supervisor.root, supervisor.context.git
    lost = [
        f"the work on {task.id}"
        for task in root.tasks.values()
        if task.work and task.work.paths and task.result != "passed"
    ]
    tip = await git.resolve(root.ref)
    target = (
        await git.resolve(f"refs/heads/{root.approval.target}") if root.approval.target else None
    )
    if tip and tip != root.base and not (target and await git.contains(target, tip)):
        lost.append(f"the branch {root.branch}")
    return lost


async def retire(roots: Roots, supervisor: Supervisor) -> None:
    if not is_broken(supervisor):
        root, context = supervisor.root, supervisor.context
        if root.index.live:
            raise Refusal(
                "live", f"{root.id} has workers whose work is not saved yet: see `status`"
            )
        for name in {root.runner_of(task) for task in root.tasks}:
            await context.runner(name).clean()
        git = roots.world.git(supervisor.identity.git_dir)
        await git.delete_refs(root.ref)
        await git.delete_refs(f"refs/agentflow/{root.id}")
    await roots.close(supervisor)
    shelf.retire(roots.world.home, supervisor.identity)
