"""Routes that sync, land and retire a root."""

from collections.abc import Iterable

from agentflowd.api.replies import AllRoots, Body, Chosen, Repo, RootId, Routes
from agentflowd.core import delivery
from agentflowd.core.text import counted, some
from agentflowd.supervisor.operations import land as landing
from agentflowd.supervisor.operations import retire
from agentflowd.views.base import NOT_PROVEN, View
from agentflowd.views.outcome import Outcome, outcome

router = Routes()


class Land(Body):
    partial: bool = False


class Clean(Body):
    dry_run: bool = False
    drop: tuple[str, ...] = ()  # The roots whose unlanded work the owner agrees to lose.


class Cleaned(View):
    dry_run: bool
    retired: list[str]
    kept: dict[str, list[str]]  # Roots that are over, with their work that never landed.

    def lines(self) -> Iterable[str]:
        verb = "Would retire" if self.dry_run else "Retired"
        yield f"{verb} {some(self.retired, 50)}." if self.retired else "Nothing to retire."
        for name, work in self.kept.items():
            yield f"{name} has work that never landed ({some(work)}); `clean --yes` drops it."


@router.changes("/sync")
async def sync(chosen: Chosen) -> Outcome:
    behind, root = await landing.sync(chosen), chosen.root
    if not behind:
        return outcome(chosen, f"{root.branch} already has all of {root.approval.target}.")
    if await landing.commits_behind(chosen):
        return outcome(chosen, "The merge is not done yet: see `agentflowctl status`.", NOT_PROVEN)
    merged = f"Merged {counted(behind, 'commit')} of {root.approval.target}."
    broken = await landing.broken_rows(chosen)
    return outcome(chosen, "\n\n".join((merged, *broken[:5])), NOT_PROVEN if broken else 0)


@router.changes("/land")
async def land(chosen: Chosen, body: Land) -> Outcome:
    tip = await landing.land(chosen, partial=body.partial)
    root = chosen.root
    said = f"{root.approval.target} now has {tip[:12]}."
    if body.partial and (untested := delivery.untested(root)):
        said += f" These rows of that work are still untested: {some(untested)}."
    return outcome(chosen, said)


@router.changes("/clean")
async def clean(roots: AllRoots, body: Clean, repo: Repo = None, root: RootId = None) -> Cleaned:
    async with roots.approving:
        found = await roots.matching(repo, root)
        retired, kept = await retire.clean(roots, found, body.drop, dry_run=body.dry_run)
    return Cleaned(dry_run=body.dry_run, retired=retired, kept=kept)
