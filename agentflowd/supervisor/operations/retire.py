"""Retires a root that is over. Its journal is kept; its worktrees, refs and branch go."""

from collections.abc import Collection, Iterable
from contextlib import suppress

import anyio

from agentflowd.core import delivery
from agentflowd.core.base import Refusal
from agentflowd.core.state import Phase, Root
from agentflowd.store import shelf
from agentflowd.store.ledger import DiskLedger
from agentflowd.store.shelf import Identity
from agentflowd.supervisor.operations.land import target_commit
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.roots import Roots
from agentflowd.workspace.checkout import locate

_SECONDS_TO_SETTLE = 30


async def clean(
    roots: Roots, candidates: Iterable[Supervisor], drop: Collection[str], *, dry_run: bool
) -> tuple[list[str], dict[str, list[str]]]:
    """Gives the retired roots, and those kept for their work that never landed, with that work."""
    retired, kept = [], {}
    for supervisor in candidates:
        if not (_is_over(supervisor) or is_broken(supervisor)):
            continue
        name, work = supervisor.identity.id, await _unlanded_work(supervisor)
        if work and name not in drop:
            kept[name] = work
            continue
        retired.append(name)
        if not dry_run:
            await _retire(roots, supervisor)
    return retired, kept


def _is_over(supervisor: Supervisor) -> bool:
    return supervisor.phase in (Phase.LANDED, Phase.CANCELLED)


def is_broken(supervisor: Supervisor) -> bool:
    reason = getattr(supervisor.problem, "reason", None)
    return reason in ("journal-damaged", "no-journal", "no-repository")


async def _unlanded_work(supervisor: Supervisor) -> list[str]:
    """What retiring would drop that is on no branch of the owner's."""
    if is_broken(supervisor):
        return []  # Nothing of it is dropped: what it holds cannot be known.
    with anyio.move_on_after(_SECONDS_TO_SETTLE):
        await supervisor.until(lambda: supervisor.at_rest)
    root, git = supervisor.root, supervisor.context.git
    lost = delivery.unlanded(root)
    tip, target = await git.resolve(root.ref), await target_commit(supervisor)
    if tip and tip != root.base and not (target and await git.contains(target, tip)):
        lost.append(f"the branch {root.branch}")
    return lost


async def _retire(roots: Roots, supervisor: Supervisor) -> None:
    if not is_broken(supervisor):
        root, context = supervisor.root, supervisor.context
        if not _is_over(supervisor):
            raise Refusal("live", f"{root.id} was taken up again meanwhile")
        if root.index.live:
            raise Refusal(
                "live", f"{root.id} has workers whose work is not saved yet: see `status`"
            )
        # An attached session is always local.
        used = {launch.runner for launch in root.launches.values() if launch.runner}
        for name in {"local", root.policy.runner, *used, *map(root.runner_of, root.tasks)}:
            await context.runner(name).clean()
        git = roots.world.git(supervisor.identity.git_dir)
        await git.delete_refs(root.ref)
        await git.delete_refs(f"refs/agentflow/{root.id}")
    await roots.close(supervisor)
    shelf.retire(roots.world.home, supervisor.identity)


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
