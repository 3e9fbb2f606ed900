"""Tells the root's own commits from the owner's, also when a branch has been rewritten."""

from collections.abc import Sequence
from itertools import takewhile

from agentflowd.core.model import Task
from agentflowd.core.model.records import Clash, Delivery, Replay
from agentflowd.core.staging import commit_messages
from agentflowd.core.staging.commit_messages import Logged
from agentflowd.ports import Git
from agentflowd.supervisor.context import Context

_FORMER = "_former"  # No task can have this id.


async def unlanded(context: Context, tip: str, ref: str, onto: str) -> tuple[str, list[Logged]]:
    """The staged commits that `ref`, now at `onto`, lacks, and the commit that they build on."""
    fork = await _fork(context, tip, ref, onto)
    commits = await context.git.log(tip, [fork, onto])
    held = await held_by(context, onto, tip, commits, context.root.deliveries)
    landed = len(list(takewhile(lambda each: each.commit in held, commits)))
    return commits[landed - 1].commit if landed else fork, commits[landed:]


async def held_by(
    context: Context, other: str, tip: str, commits: Sequence[Logged], had: Sequence[Delivery]
) -> set[str]:
    """Those of these commits of `tip` that the history of `other` has in another form."""
    root, git = context.root, context.git
    if not (commits and (theirs := await git.log(other, [tip]))):
        return set()
    held = commit_messages.copied(root, commits, theirs)
    if not all(commit_messages.task_of(root, each) for each in commits):
        held |= await git.same_patch(tip, other)
    # Only what a branch once had is known by less: a date or a change may be the same by chance.
    for delivery in had:
        given = set(map(root.as_staged, delivery.commits))
        ours = [each for each in commits if each.commit in given]
        if not (wanted := [each for each in ours if each.commit not in held]):
            continue
        before = await git.resolve(delivery.onto) or ours[0].parent or root.base
        since = await git.log(other, [tip, before])
        found, heirs = commit_messages.rewritten(root, ours, since, delivery.squashed_at)
        held |= found
        touched = {change.path for change in await git.changes(before, other)} if since else set()
        for each in wanted if touched else ():
            if each.commit not in held and await _is_folded_in(git, each, other, heirs, touched):
                held.add(each.commit)
    return held


async def _is_folded_in(
    git: Git, logged: Logged, head: str, heirs: Sequence[Logged], touched: set[str]
) -> bool:
    """Whether a revert finds some of the commit to take out.

    A conflict counts only in a rewritten commit. Elsewhere it may be the owner's own edit.
    """
    changes = await git.changes(logged.parent, logged.commit) if logged.parent else ()
    if paths := touched.intersection(change.path for change in changes):
        for commit, is_heir in ((head, False), *((each.commit, True) for each in heirs[-1:])):
            undone = await git.revert(commit, logged.commit, "Trial")
            taken = {change.path for change in await git.changes(commit, undone.commit)}
            if paths & (taken if is_heir else taken.difference(undone.conflicts)):
                return True
    return False


async def replayed(
    context: Context, tip: str, commits: Sequence[Logged], onto: str, result: str, rest: str
) -> tuple[str, Replay]:
    """The commits again on `onto`, ending in the tree of `result`. `rest` is for what is left."""
    root, line = context.root, await sign_off(context)
    worded = [
        each._replace(message=commit_messages.signed_off(each.message, line))
        if commit_messages.task_of(root, each)
        else each
        for each in commits
    ]
    git, start, same = context.git, onto, 0
    for old, new in zip(commits, worded, strict=True):
        if old.parent != start or old != new:
            break
        start, same = old.commit, same + 1
    *heads, head = await git.replay(
        worded[same:], start, result, commit_messages.signed_off(rest, line)
    )
    # What the branch already had in another form is in `onto`.
    landed = set(map(root.as_staged, root.staged))  # Also those that were reverted since.
    landed -= {each.commit for each in commits}
    copies = {each.commit: onto for each in await git.log(tip, [onto]) if each.commit in landed}
    copies |= {tip: head} | {e.commit: new for e, new in zip(commits[same:], heads, strict=True)}
    return head, Replay(former=tip, onto=onto, copies=copies)


async def clash_with_owner(context: Context, task: Task, tip: str) -> Clash | None:
    """What a writer who took up the task's earlier work on `tip` had to resolve."""
    root, git, work = context.root, context.git, task.work
    if task.chore or not work or work.base == tip:
        return work.resolves if work else None
    since = [*await git.log(tip, [work.base]), *await git.log(work.base, [tip])]
    if owners := [
        each for each in since if each.parent and not commit_messages.task_of(root, each)
    ]:
        conflicts = set((await git.combine(tip, work.commit, "Trial", [tip], work.base)).conflicts)
        for each in owners if conflicts else ():
            if any(c.path in conflicts for c in await git.changes(each.parent, each.commit)):
                return Clash(work=work.commit, base=work.base, tip=tip)
    return work.resolves


async def sign_off(context: Context) -> str:
    return await context.git.sign_off(context.root.policy.signoff)


async def keep(context: Context, former: str) -> None:
    """Reverts name the commits as they first landed, so a tip that is replaced must stay."""
    ref = context.root.kept_ref(_FORMER, former[:12])
    await context.git.move(ref, former, None)


async def was_staged(context: Context, commit: str) -> bool:
    """Whether the staging branch has the commit, or had it before it was rewritten."""
    root, git = context.root, context.git
    if await git.resolve(commit):
        for tip in (root.tip, *(await git.refs(root.kept_ref(_FORMER, "*"))).values()):
            if await git.contains(tip, commit):
                return True
    return False


async def _fork(context: Context, tip: str, ref: str, onto: str) -> str:
    """The newest commit of `tip` that is, or once was, the owner's branch."""
    root, git = context.root, context.git
    fork = await git.merge_base(tip, onto) or root.base
    if not await git.contains(fork, root.base) and await git.contains(tip, root.base):
        fork = root.base
    # Staging may have merged the branch in, and the branch have lost those commits since.
    once = await git.fork_point(ref, tip)
    if once and once != fork and await git.contains(once, fork):
        between = await git.log(once, [fork])
        return fork if any(commit_messages.task_of(root, each) for each in between) else once
    return fork
