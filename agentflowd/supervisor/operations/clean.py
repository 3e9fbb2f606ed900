"""Retires a root that is over. Its journal is kept; its worktrees, refs and branch go."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from agentflowd.core.common import Refusal
from agentflowd.core.model import Phase, Root
from agentflowd.core.staging import ready_to_land
from agentflowd.core.staging.commit_messages import Logged
from agentflowd.places import rescue_refs
from agentflowd.store import root_folders
from agentflowd.store.ledger import DiskLedger
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor import replaying
from agentflowd.supervisor.context import Context
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.roots import Roots
from agentflowd.workspace.checkout import locate

_SECONDS_TO_SETTLE = 30
_UNREADABLE = ("journal-damaged", "no-journal", "no-repository")


@dataclass
class Holdings:
    """What retiring a root drops."""

    refs: dict[str, str] = field(default_factory=dict)
    commits: list[str] = field(default_factory=list)  # Each that is nowhere else, in words.
    unlanded: list[str] = field(default_factory=list)  # What the owner must agree to lose.


async def clean(
    roots: Roots, candidates: Iterable[Supervisor], drop: Collection[str], *, dry_run: bool
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The retired roots with their dropped commits, and those kept with their unlanded work."""
    retired, kept = {}, {}
    for supervisor in candidates:
        name = supervisor.identity.id
        await supervisor.look_for_repository()
        with suppress(Refusal):
            await supervisor.has_its_work()  # If not, it is broken from now on.
        if not (_is_over(supervisor) or is_broken(supervisor)):
            continue
        async with supervisor.finishing:
            held = await holdings(roots, supervisor)
            if not dry_run and (name in drop or not held.unlanded):
                await _remove_worktrees(roots, supervisor)
                held = await holdings(roots, supervisor)  # A worktree may have had unsaved work.
            if held.unlanded and name not in drop:
                kept[name] = held.unlanded
                continue
            retired[name] = held.commits
            if not dry_run:
                await _retire(roots, supervisor, held)
    return retired, kept


def _is_over(supervisor: Supervisor) -> bool:
    return supervisor.phase in (Phase.LANDED, Phase.CANCELLED)


def is_broken(supervisor: Supervisor) -> bool:
    return supervisor.stopped_by(*_UNREADABLE, "work-gone")


async def holdings(roots: Roots, supervisor: Supervisor) -> Holdings:
    if supervisor.stopped_by(*_UNREADABLE):
        return Holdings()  # Nothing of it is dropped: what it holds cannot be known.
    with anyio.move_on_after(_SECONDS_TO_SETTLE):
        await supervisor.until(lambda: supervisor.at_rest)
    root, identity = supervisor.root, supervisor.identity
    git = roots.world.git(identity.git_dir)
    everything, by_key = await git.everything(), f"refs/agentflow/{identity.key}/"
    refs = {
        ref: commit
        for ref, commit in everything.items()
        if ref == root.ref or ref.startswith((f"refs/agentflow/{root.id}/", by_key))
    }
    # Other roots' refs are no safe place: they may go next.
    staging = {f"refs/heads/agentflow/{each.identity.id}" for each in roots.all.values()}
    safe = [c for r, c in everything.items() if r not in staging and "refs/agentflow/" not in r]
    alone = await git.only_in(list(refs.values()), safe)
    names = {commit: ref for ref, commit in sorted(refs.items(), reverse=True)}
    words = {each.commit: _in_words(each, names.get(each.commit)) for each in alone}
    if is_broken(supervisor):
        return Holdings(refs, list(words.values()), list(words.values()))
    staged = await _unlanded(supervisor.context, refs.get(root.ref))
    rescued = f"{rescue_refs(root.id)}/", by_key
    unsaved = {commit for ref, commit in refs.items() if ref.startswith(rescued)}
    at_stake = [said for commit, said in words.items() if commit in staged or commit in unsaved]
    if staged and root.phase is not Phase.LANDED:
        at_stake.insert(0, f"the branch {root.branch}")
    return Holdings(refs, list(words.values()), [*ready_to_land.unlanded(root), *at_stake])


async def _unlanded(context: Context, tip: str | None) -> set[str]:
    """The staged commits of which the target has no copy."""
    root, git = context.root, context.git
    if not tip:
        return set()
    ref = await git.target(root.target, root.approval.checkout)
    if not ref or ref == root.ref or not (onto := await git.resolve(ref)):
        return {each.commit for each in await git.log(tip, [root.base])}
    return {each.commit for each in (await replaying.unlanded(context, tip, ref, onto))[1]}


def _in_words(logged: Logged, ref: str | None) -> str:
    kept = ref and ref.startswith("refs/agentflow/") and ref.split("/", 3)[3]
    return f"{logged.commit[:12]} {logged.subject}" + (f" ({kept})" if kept else "")


async def _remove_worktrees(roots: Roots, supervisor: Supervisor) -> None:
    if is_broken(supervisor):
        if supervisor.stopped_by("work-gone"):
            context = Context(roots.world, supervisor.root, supervisor.identity.key)
            with suppress(Refusal):  # Files that can no longer be saved as a commit stay.
                await _clean_runners(context)
            await context.aclose()
        return
    root = supervisor.root
    if not _is_over(supervisor):
        raise Refusal("live", f"{root.id} was taken up again meanwhile")
    if root.index.live:
        raise Refusal("live", f"{root.id} has workers whose work is not saved yet: see `status`")
    await _clean_runners(supervisor.context)


async def _clean_runners(context: Context) -> None:
    root = context.root
    used = {launch.runner for launch in root.launches.values() if launch.runner}
    # An attached session is always local.
    for name in {"local", root.policy.runner, *used, *map(root.runner_of, root.tasks)}:
        await context.runner(name).clean()


async def _retire(roots: Roots, supervisor: Supervisor, held: Holdings) -> None:
    home, identity = roots.world.home, supervisor.identity
    git = roots.world.git(identity.git_dir)
    if held.refs:
        await git.delete(held.refs)
    await git.forget_worktrees(home.root_work(identity.key))
    await roots.close(supervisor)
    root_folders.retire(home, identity)


async def history(roots: Roots, folder: str | None, name: str | None) -> list[tuple[Root, bool]]:
    """The repository's roots, oldest first, each with whether it is retired."""
    git_dir = await locate(folder) if folder else None
    found = [(each.known, False) for each in await roots.matching(folder, None) if each.known]
    for path in (roots.world.home.state / "retired").glob("*/root.json"):
        with suppress(Refusal, OSError, ValueError):  # Damaged journals are retired too.
            if git_dir in (None, Identity.model_validate_json(path.read_bytes()).git_dir):
                root, _ = await DiskLedger(path.parent).load()
                if root:
                    found.append((root, True))
    found = [pair for pair in found if name in (None, pair[0].id)]
    if name and not found:
        raise Refusal("unknown-root", f"There is no root {name!r} here, retired or not.")
    return sorted(found, key=lambda pair: pair[0].approved_at)
