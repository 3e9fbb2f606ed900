"""Routes to GitHub. Even those that only read use the owner's token, and so need the owner key."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from agentflowd.api.replies import AllRoots, Body, Chosen, Decided, Repo, router
from agentflowd.core.ci import gate_repair, gates
from agentflowd.core.model.field_types import Line, Text
from agentflowd.supervisor.operations import ci
from agentflowd.views.ci import CiReport, report
from agentflowd.views.status import Outcome, outcome


def _full_sha(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text.lower()):
        raise ValueError("give the commit's full SHA, as `git rev-parse` prints it")
    return text.lower()


class WatchCommitOrder(Body):
    deadline: float | None = None  # The Unix time at which the caller stops waiting.

    def is_over(self, now: float) -> bool:
        return self.deadline is not None and now >= self.deadline


class WatchCommit(WatchCommitOrder):
    sha: Annotated[Text, AfterValidator(_full_sha)]
    workflows: Annotated[tuple[Line, ...], Field(min_length=1)]
    repository: Text = ""


class WatchGateOrder(WatchCommitOrder):
    gate: Text | None = None
    pull: int | None = None


class Supersede(Decided):
    gate: Text
    successor: Text


@router.changes("/ci/watch-commit")
async def watch_commit(roots: AllRoots, body: WatchCommit, repo: Repo = None) -> CiReport:
    """One look at a commit's workflows. It changes nothing."""
    world, workflows = roots.world, list(dict.fromkeys(body.workflows))
    expired = body.is_over(world.clock.now())
    return report(
        await ci.watch_commit(
            world.github, repo, body.repository, body.sha, workflows, expired=expired
        )
    )


@router.changes("/ci/watch")
async def watch_gate(chosen: Chosen, body: WatchGateOrder) -> CiReport:
    """One look at a gate, which a pass closes."""
    task = gates.find(chosen.root, body.gate, body.pull)
    replay = bool(chosen.root.gates[task.id].receipt)
    seen = await ci.watch_gate(chosen, task)
    if body.is_over(chosen.world.clock.now()):
        seen = seen.at_deadline()
    return report(seen, task.id, replay=replay)


@router.changes("/ci/supersede")
async def supersede(chosen: Chosen, body: Supersede) -> Outcome:
    await chosen.command(
        lambda root: gate_repair.supersede(
            root, root.task(body.gate), root.task(body.successor), body.decision
        )
    )
    return outcome(
        chosen, f"{body.successor} supersedes {body.gate}, whose failure stays on record."
    )
