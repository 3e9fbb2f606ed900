"""What `land` shows of an agent's hand in a revert, or in a conflict with the owner's commits."""

from agentflowd.core.common import Value, plain
from agentflowd.core.common.text import abridged
from agentflowd.core.model import Task
from agentflowd.ports import Git
from agentflowd.supervisor.effects.syncs_and_reverts import mechanical

_MOST_DIFF_CHARS = 200_000


class Resolution(Value):
    task: str
    title: str
    commit: str
    reviewed: bool
    conflicts: tuple[str, ...] = ()
    diff: str  # From git's own attempt, which has both sides between markers.


async def resolution(git: Git, task: Task) -> Resolution:
    work = task.kept
    conflicts: tuple[str, ...] = ()
    if await git.missing([work.commit]):
        diff = "This clone lacks that commit, so read the result on the staging branch.\n"
    else:
        if clash := work.resolves:
            attempt = await git.combine(clash.tip, clash.work, "Trial", [clash.tip], clash.base)
        else:
            attempt = await mechanical(git, task, work.base)
        patch = b"".join([chunk async for chunk in git.diff(attempt.commit, work.commit)])
        conflicts, diff = attempt.conflicts, patch.decode(errors="replace")
    return Resolution(
        task=task.id,
        title=task.spec.label,
        commit=work.commit,
        reviewed=task.cleared_by == "review",
        conflicts=conflicts,
        diff=plain(abridged(diff, _MOST_DIFF_CHARS)),
    )
