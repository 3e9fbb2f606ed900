"""All that can be learnt of a plan without approving it."""

from dataclasses import dataclass
from functools import partial

import anyio
from anyio import to_thread

from agentflowd.core import forecast
from agentflowd.core.base import Refusal
from agentflowd.core.facts import CommandRun
from agentflowd.core.forecast import Caution, Shape
from agentflowd.core.plan import Plan
from agentflowd.core.policy import Policy
from agentflowd.core.state import Root
from agentflowd.ports import Check, Runner, Site, Unavailable
from agentflowd.supervisor.operations import approve, one_off
from agentflowd.supervisor.roots import Roots
from agentflowd.supervisor.together import each
from agentflowd.workspace.checkout import Checkout


@dataclass(frozen=True)
class Examined:
    plan: Plan
    shape: Shape
    tried: int
    cautions: list[Caution]
    reviews: list[Caution]


def root_named(roots: Roots, checkout: Checkout, name: str) -> Root | None:
    found = roots.find(checkout.git_dir, name)
    return found.known if found and not found.stopped_by("work-gone") else None


async def examine(
    roots: Roots, checkout: Checkout, plan: Plan, policy: Policy, path: str, seconds: float
) -> Examined:
    """For a revision, the base is the staging tip, and what is done is not judged again."""
    root = root_named(roots, checkout, plan.id)
    done = {task.id for task in root.tasks.values() if task.stage.name == "done"} if root else set()
    shape = await to_thread.run_sync(forecast.shape, plan)
    cautions = await to_thread.run_sync(lambda: list(forecast.overlaps(plan, policy, shape, done)))
    runs: dict[str, CommandRun] = {}
    in_force = approve.as_approved(checkout, plan, policy, path).effective_policy
    if seconds and (checks := forecast.checks_to_try(plan, in_force, done)):
        site = one_off.site_for("check", checkout, forecast.unapproved(in_force), path)
        try:
            trial = partial(_try, roots, site, root.tip if root else site.base, [*checks], seconds)
            runs = await one_off.tidily(roots.world, trial)
            cautions += forecast.on_base(in_force, checks, runs)
        except (Refusal, Unavailable) as error:
            cautions.append(Caution(kind="not-tried", message=f"No check was tried: {error}"))
    reviews = await to_thread.run_sync(lambda: list(forecast.reviews(plan, policy, runs, done)))
    try:
        async with roots.approving:
            await approve.propose(roots, checkout, plan, policy, path)
    except (Refusal, Unavailable) as error:
        blockers = str(error).splitlines()
        cautions += (Caution(kind="blocker", message=f"Not approvable yet. {b}") for b in blockers)
    tried = sum(run.ending != "setup-failed" for run in runs.values())
    return Examined(plan, shape, tried, cautions, reviews)


async def _try(
    roots: Roots, site: Site, commit: str, commands: list[str], seconds: float
) -> dict[str, CommandRun]:
    runs: dict[str, CommandRun] = {}
    pending = iter(commands)

    async def work_through(runner: Runner) -> None:
        for command in pending:
            runs[command] = await runner.check(Check(commit=commit, base=commit, command=command))
            if runs[command].ending == "setup-failed":
                return

    with anyio.move_on_after(seconds):
        async with one_off.runner_for(roots.world, site) as runner:
            await each(work_through, [runner] * min(len(commands), site.policy.max_checks))
    return {command: runs[command] for command in commands if command in runs}
