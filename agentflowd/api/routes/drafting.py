"""Routes that write plans. Neither approves anything."""

from contextlib import suppress
from functools import partial

from anyio import to_thread
from pydantic import Field

from agentflowd.api.progress import Progress
from agentflowd.api.replies import AllRoots, Body, Routes
from agentflowd.core import documents, drafts
from agentflowd.core.documents import Faults
from agentflowd.core.fields import Line, Text
from agentflowd.core.state import Root
from agentflowd.supervisor.operations import one_off
from agentflowd.supervisor.operations.approve import read_policy
from agentflowd.supervisor.operations.check_plan import examine, root_named
from agentflowd.supervisor.operations.draft_plan import Drafting, Tell
from agentflowd.supervisor.roots import Roots
from agentflowd.views.drafts import Drafted, PlanFile, standing
from agentflowd.views.forecast import forecast
from agentflowd.workspace.checkout import Checkout, inspect

router = Routes()


class Wish(Body):
    task: Text
    checks: tuple[Text, ...] = ()
    writes: tuple[Text, ...] = ()
    route: Text | None = None
    defaults: str | None = Field(None, description="A policy in TOML, below every other.")


class Commission(Body):
    goal: Line
    path: str = Field(description="The PATH for the agent and for checks.")
    route: str = "coding"
    revise: str | None = Field(None, description="The plan to rework, in TOML.")
    try_for: float = Field(0, ge=0, description="Seconds for trying its checks on the base.")
    unconfined: bool = Field(False, description="Take the policy's [sandbox] as it is written.")


@router.changes("/plans/single")
async def single_task_plan(roots: AllRoots, repo: str, body: Wish) -> PlanFile:
    """A plan of one task, under an id that no root of the repository has."""
    checkout = await inspect(repo)
    policy = await to_thread.run_sync(read_policy, checkout.top, body.defaults)
    taken = await _taken(roots, checkout)
    return PlanFile(
        plan=drafts.single_task(body.task, body.checks, policy, taken, body.writes, body.route)
    )


@router.post("/plans/draft", responses={200: {"model": Drafted}})
async def draft_plan(roots: AllRoots, repo: str, body: Commission) -> Progress:
    """One JSON object a line: progress, then the outcome. Hanging up stops the agent."""
    return Progress(partial(_draft, roots, await inspect(repo), body))


async def _draft(roots: Roots, checkout: Checkout, body: Commission, tell: Tell) -> Drafted:
    policy = await to_thread.run_sync(read_policy, checkout.top)
    root = await _revised_root(roots, checkout, body.revise)
    assignment = drafts.Assignment(
        body.goal,
        policy,
        await _taken(roots, checkout),
        body.revise,
        root.id if root else None,
        standing(root, roots.world.clock.now()) if root else "",
    )
    work = Drafting(roots, checkout, assignment, root, body.route, body.path, tell)
    await one_off.tidily(roots.world, partial(work.run, unconfined=body.unconfined))
    checked = None
    if work.plan:
        await tell("Trying its checks on the base")
        examined = await examine(roots, checkout, work.plan, policy, body.path, body.try_for)
        checked = forecast("The plan", examined)
    return Drafted(
        plan=work.draft.plan if work.draft else None,
        remarks=(work.draft and work.draft.remarks) or "",
        rounds=work.rounds,
        faults=work.faults,
        check=checked,
    )


async def _revised_root(roots: Roots, checkout: Checkout, text: str | None) -> Root | None:
    with suppress(Faults):  # Mending the file may be the very thing asked for.
        name = (await to_thread.run_sync(documents.read_table, "plan", text or "")).get("id")
        return root_named(roots, checkout, name.strip()) if isinstance(name, str) else None
    return None


async def _taken(roots: Roots, checkout: Checkout) -> list[str]:
    """A staging branch may outlive its root, and is as much in the way."""
    branches = await roots.world.git(checkout.git_dir).refs("refs/heads/agentflow")
    return [
        *(each.identity.id for each in await roots.matching(checkout.top, None)),
        *(branch.split("/")[3] for branch in branches if branch.count("/") > 2),
    ]
