"""Before approval: a plan is tried on the base, or written by a read-only agent."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
from anyio import to_thread

from agentflowd.core.common import Refusal, counted, digest
from agentflowd.core.model import CommandRun, Plan, Policy, Root
from agentflowd.core.model.facts import Exit
from agentflowd.core.owner import approval
from agentflowd.core.plans import drafting, plan_check, toml_reading
from agentflowd.core.plans.drafting import Assignment, DraftedPlan
from agentflowd.core.plans.plan_check import Caution, Shape
from agentflowd.core.plans.toml_reading import Faults
from agentflowd.ports import Check, Job, Runner, Site, Unavailable
from agentflowd.supervisor import check_slots
from agentflowd.supervisor.concurrently import each, first_of
from agentflowd.supervisor.effects.prepare import find_skills
from agentflowd.supervisor.operations import approve, one_off
from agentflowd.supervisor.roots import Roots
from agentflowd.workspace.checkout import Checkout

Tell = Callable[[str], Awaitable[None]]


@dataclass
class DraftingRounds:
    roots: Roots
    checkout: Checkout
    assignment: Assignment
    root: Root | None  # The one whose plan is being revised.
    route: str
    path: str
    tell: Tell
    # The outcome. Only a draft without faults has a plan.
    rounds: int = 0
    draft: DraftedPlan | None = None
    plan: Plan | None = None
    faults: tuple[str, ...] = ()

    async def run(self, *, unconfined: bool) -> None:
        policy = self.assignment.policy
        if fault := drafting.route_fault(self.route, policy):
            raise Refusal("invalid-plan", fault)
        route = policy.routes[self.route]
        terms = policy if unconfined else plan_check.unapproved(policy)
        site = one_off.for_routes(one_off.site_for("draft", self.checkout, terms, self.path), route)
        await self.tell("Preparing")
        async with one_off.runner_for(self.roots.world, site) as runner:
            if blockers := await runner.blockers({self.route: route}, ()):
                if policy.sandbox.mode == "off" and not unconfined:
                    blockers.append(
                        "Before approval the sandbox stays on, unless you add --unconfined."
                    )
                raise Refusal("preflight", "\n".join(blockers))
            await self._rounds(runner)

    async def _rounds(self, runner: Runner) -> None:
        home, session = self.roots.world.unique(), None
        while not self.plan and self.rounds < drafting.ROUNDS:
            self.rounds += 1
            try:
                exit, answer = await self._call(runner, self._job(home, session))
            except Refusal as refusal:
                message = f"The route {self.route} gave no plan: {refusal.message}"
                if not self.draft:
                    raise Refusal(refusal.reason, message) from None
                self.faults += (message,)
                return
            session = exit.session
            try:
                self.draft = drafting.read_answer(answer)
                self.plan, self.faults = await self._checked(self.draft.plan), ()
            except Faults as found:
                self.faults = tuple(found.faults)

    def _job(self, home: str, session: str | None) -> Job:
        policy, unique = self.assignment.policy, self.roots.world.unique()
        route, base = policy.routes[self.route], self._base
        contract = {"task": "plan", "role": "research", "contractDigest": digest(unique)}
        last = self.draft.plan if self.draft else None
        return Job(
            launch=unique,
            role="review",  # The one role whose worktree the sandbox makes read-only.
            route=route,
            base=base,
            contract=json.dumps(
                contract | {"acceptanceIds": [], "base": base, "attempt": self.rounds}
            ),
            prompt=self.assignment.prompt(route.provider, last, self.faults),
            answer_schema=drafting.ANSWER_SCHEMA,
            home=home,
            session=unique,
            resume=session,
            timeout=policy.limits.timeout,
        )

    async def _call(self, runner: Runner, job: Job) -> tuple[Exit, bytes]:
        doing = f"Mending {counted(len(self.faults), 'fault')}" if self.faults else "Drafting"

        async def relay() -> None:
            async for _ in runner.log(job.launch, follow=True, raw=False):
                await self.tell(f"{doing}: {runner.activity(job.launch)}")

        await self.tell(doing)
        runner.retain(())
        await one_off.prepare(runner, job)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(relay)
                answered = await one_off.call(runner, job)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as errors:
            raise first_of(errors) from None
        return answered

    async def _checked(self, text: str) -> Plan:
        table = partial(toml_reading.read_table, "plan", text)
        plan, policy = await to_thread.run_sync(approve.read_both, self.checkout.top, "plan", table)
        skills = sorted({name for spec in plan.tasks for name in spec.skills})
        git = self.roots.world.git(self.checkout.git_dir)
        faults = [
            *self.assignment.id_faults(plan),
            *(await find_skills(git, self._base, skills))[2],
        ]
        if self.root and not faults:
            try:
                approval.fates(
                    self.root, approve.as_approved(self.checkout, plan, policy, self.path)
                )
            except Refusal as refusal:
                faults.append(refusal.message)
        if faults:
            raise Faults(faults)
        return plan

    @property
    def _base(self) -> str:
        return self.root.tip if self.root else self.checkout.head


async def revised_root(roots: Roots, checkout: Checkout, text: str | None) -> Root | None:
    with suppress(Faults):  # Mending the file may be the very thing asked for.
        name = (await to_thread.run_sync(toml_reading.read_table, "plan", text or "")).get("id")
        return root_named(roots, checkout, name.strip()) if isinstance(name, str) else None
    return None


async def taken_ids(roots: Roots, checkout: Checkout) -> list[str]:
    """A staging branch may outlive its root, and is as much in the way."""
    branches = await roots.world.git(checkout.git_dir).refs("refs/heads/agentflow")
    return [
        *(each.identity.id for each in await roots.matching(checkout.top, None)),
        *(branch.split("/")[3] for branch in branches if branch.count("/") > 2),
    ]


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
    shape = await to_thread.run_sync(plan_check.shape, plan)
    cautions = await to_thread.run_sync(
        lambda: list(plan_check.overlaps(plan, policy, shape, done))
    )
    runs: dict[str, CommandRun] = {}
    in_force = approve.as_approved(checkout, plan, policy, path).effective_policy
    if seconds and (checks := plan_check.checks_to_try(plan, in_force, done)):
        site = one_off.site_for("check", checkout, plan_check.unapproved(in_force), path)
        try:
            trial = partial(_try, roots, site, root.tip if root else site.base, [*checks], seconds)
            runs = await one_off.tidily(roots.world, trial)
            cautions += plan_check.on_base(in_force, checks, runs)
        except (Refusal, Unavailable) as error:
            cautions.append(Caution(kind="not-tried", message=f"No check was tried: {error}"))
    reviews = await to_thread.run_sync(lambda: list(plan_check.reviews(plan, policy, runs, done)))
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
            seals = command == site.policy.verify and commit == site.base
            check = Check(commit=commit, base=commit, command=command, seals=seals)
            runs[command] = await runner.check(check)
            if runs[command].ending == "setup-failed":
                return

    with anyio.move_on_after(seconds):
        async with one_off.runner_for(roots.world, site) as runner:
            at_once = site.policy.max_checks or check_slots.ALWAYS
            await each(work_through, [runner] * min(len(commands), at_once))
    return {command: runs[command] for command in commands if command in runs}
