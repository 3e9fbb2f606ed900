"""From a plan's text to an approved root."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from anyio import to_thread

from agentflowd.core.common import Refusal
from agentflowd.core.model import Plan, Policy
from agentflowd.core.model.records import Approval
from agentflowd.core.owner import approval as rules
from agentflowd.core.plans import toml_reading, validation
from agentflowd.core.plans.toml_reading import Faults, Table
from agentflowd.graphs.beads.bead import Source
from agentflowd.places import user_config
from agentflowd.ports import Runner
from agentflowd.providers import NAMES, RULES
from agentflowd.runners.network import notes
from agentflowd.store import root_folders
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor.context import site_of
from agentflowd.supervisor.effects.prepare import find_skills, runner_blockers
from agentflowd.supervisor.operations import clean
from agentflowd.supervisor.root import Supervisor
from agentflowd.supervisor.roots import Roots
from agentflowd.workspace.checkout import Checkout, inspect

POLICY_FILE = ".agentflow/policy.toml"


@dataclass(frozen=True)
class Proposal:
    approval: Approval
    checkout: Checkout
    existing: Supervisor | None
    remarks: tuple[str, ...] = ()


async def read_plan(
    folder: str, name: str, text: str, defaults: str | None = None
) -> tuple[Checkout, Plan, Policy]:
    """Refuses with every fault of the plan and of the policy at once."""
    checkout = await inspect(folder)
    plan, policy = await to_thread.run_sync(
        read_both, checkout.top, name, lambda: toml_reading.read_table(name, text), defaults
    )
    return checkout, plan, policy


def read_policy(top: str, defaults: str | None = None) -> Policy:
    layers = {"defaults": toml_reading.read_table("defaults", defaults or "")}
    for path in (user_config() / "policy.toml", Path(top, POLICY_FILE)):
        try:
            layers[str(path)] = toml_reading.read_table(str(path), path.read_text("utf-8-sig"))
        except FileNotFoundError:
            continue
        except (OSError, UnicodeError) as error:
            raise Faults([f"{path}: cannot be read as UTF-8 text: {error}"]) from None
    policy = toml_reading.read_policy(layers, NAMES)
    if faults := [f"policy: {fault}" for fault in validation.policy_faults(policy, RULES)]:
        raise Faults(faults)
    return policy


def as_approved(checkout: Checkout, plan: Plan, policy: Policy, path: str) -> Approval:
    return Approval(
        plan=plan,
        policy=policy,
        git_dir=checkout.git_dir,
        checkout=checkout.top,
        base=checkout.head,
        target=checkout.branch,
        path=path,
    )


async def propose(
    roots: Roots,
    checkout: Checkout,
    plan: Plan,
    policy: Policy,
    path: str,
    source: str | None = None,
) -> Proposal:
    """What approving would pin. Refuses with everything that would keep the plan from running."""
    await roots.follow(checkout.top)
    existing = roots.find(checkout.git_dir, plan.id)
    if existing and existing.stopped_by("no-journal"):
        await roots.close(existing)
        existing = None
    if is_gone := bool(existing and await _is_gone(roots, existing)):
        existing = None
    root, git = existing.writer.root if existing else None, roots.world.git(checkout.git_dir)
    if root:
        _refuse_other_source(root.approval, source)
    names = sorted({name for spec in plan.tasks for name in spec.skills})
    pins, _, blockers = await find_skills(git, root.tip if root else checkout.head, names)
    approval = as_approved(checkout, plan, policy, path).model_copy(
        update={
            "target": root.approval.target if root else checkout.branch,
            "skills": {pin.name: pin for pin in pins},
            "source": source,
        }
    )
    blockers += checkout.blockers
    if not root:
        if not is_gone:
            _refuse_if_leased(roots, roots.new_identity(checkout.git_dir, plan.id))
        for branch in (f"agentflow/{plan.id}", "agentflow"):
            if await git.resolve(f"refs/heads/{branch}"):
                blockers.append(f"The branch {branch} is in the way: rename it or the plan's id.")
    blockers += await _runner_blockers(roots, approval)
    if any(spec.ci for spec in plan.tasks):
        blockers += await roots.world.github.blockers(checkout.git_dir, policy.remote)
    if blockers:
        raise Refusal("preflight", "\n".join(blockers))
    return Proposal(
        approval, checkout, existing, await notes.at_approval(roots.world.machine, policy)
    )


async def approve(roots: Roots, proposal: Proposal, by: str) -> Supervisor:
    approval, supervisor = proposal.approval, proposal.existing
    if supervisor:
        await supervisor.command(lambda root: rules.revise(root, approval, by))
    else:
        if gone := roots.find(approval.git_dir, approval.plan.id):
            await clean.clean(roots, [gone], (), dry_run=False)
        identity = roots.new_identity(approval.git_dir, approval.plan.id)
        root_folders.enrol(roots.world.home, identity)
        supervisor = await roots.open(identity, rules.first(approval))
    root = supervisor.root
    await supervisor.until(lambda: root.branch_open or supervisor.at_rest or root.requests)
    return supervisor


def read_both(
    top: str, name: str, read_table: Callable[[], Table], defaults: str | None = None
) -> tuple[Plan, Policy]:
    faults: list[str] = []
    policy = table = plan = None
    try:
        policy = read_policy(top, defaults)
    except Faults as found:
        faults += found.faults
    try:
        table = read_table()
        plan = toml_reading.validated(Plan, name, table)
    except Faults as found:
        faults += found.faults
    if table is not None:
        in_graph = validation.plan_faults(plan or toml_reading.salvage(table), policy)
        faults += (f"{name}: {fault}" for fault in in_graph)
    if faults or not plan or not policy:
        raise Faults(faults[: validation.MOST_FAULTS])
    return plan, policy


async def _is_gone(roots: Roots, supervisor: Supervisor) -> bool:
    """Whether nothing is left of the root, so that its id is free."""
    if await supervisor.has_its_work():
        return False
    if (await clean.holdings(roots, supervisor)).commits:
        name = supervisor.identity.id
        raise Refusal(
            "work-gone",
            f"The staged work of {name} is gone, but refs/agentflow/{name}/ still has what its "
            "launches left. Save what you want of that, and run `agentflowctl clean`.",
        )
    return True


def _refuse_other_source(approved: Approval, source: str | None) -> None:
    was, now = (_origin(each) for each in (approved.source, source))
    if was != now:
        raise Refusal(
            "other-source",
            f"The root {approved.plan.id} was approved from {was}, not {now}: "
            "approve it from there, or give this plan another id.",
        )


def _origin(source: str | None) -> str:
    return f"the bead {Source.model_validate_json(source).root}" if source else "a plan file"


def _refuse_if_leased(roots: Roots, identity: Identity) -> None:
    lock = roots.world.lock(identity)
    lock.acquire()
    lock.release()


async def _runner_blockers(roots: Roots, approval: Approval) -> list[str]:
    async with AsyncExitStack() as made:

        def runner(name: str) -> Runner:
            made.push_async_callback((new := roots.world.runner(name, site_of(approval))).aclose)
            return new

        return await runner_blockers(approval, runner)
