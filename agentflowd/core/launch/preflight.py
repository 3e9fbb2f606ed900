"""One typed snapshot authorises each launch. Preflight names every blocker, and repairs none."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from agentflowd.core.common import Refusal, Value, digest, some
from agentflowd.core.flow import attempts, requests
from agentflowd.core.launch import handoff, handoff_size, outages, schedule
from agentflowd.core.launch.handoff_size import HandoffSize
from agentflowd.core.model import (
    Events,
    Launch,
    Plan,
    Policy,
    Reason,
    Root,
    Route,
    Task,
    task_graph,
)
from agentflowd.core.model.events.launches import LaunchAuthorised
from agentflowd.core.model.events.root import BaselineSettled, BaseSetUp, Preflighted
from agentflowd.core.model.facts import PreparedWorktree, SentFile, SkillPin
from agentflowd.core.model.field_types import Permission, Role
from agentflowd.core.model.records import Grant
from agentflowd.core.plans.validation import route_use_faults
from agentflowd.core.proof import evidence, rows


class Gathered(Value):
    """What the adapters saw for one launch."""

    base: str
    start: str
    session: str  # A new UUID.
    bench: PreparedWorktree | None = None  # None in a dry run, which takes no worktree.
    files: tuple[SentFile, ...] = ()
    skills: tuple[SkillPin, ...] = ()
    faults: tuple[str, ...] = ()


class Snapshot(Value):
    root: str
    task: str
    epoch: int
    continuity: str
    actor: str
    generation: int
    base: str
    bench: PreparedWorktree | None
    writes: tuple[str, ...]
    overlapping_writers: tuple[str, ...]
    tools: tuple[str, ...]
    skills: tuple[SkillPin, ...]
    handoff_digest: str
    manifest_digest: str
    acceptance: dict[str, str]
    provider: str
    role: Role
    model: str | None
    effort: str | None
    launches: int
    cap: int
    policy_revision: int
    permissions: tuple[Permission, ...]


@dataclass(frozen=True)
class LaunchVerdict:
    snapshot: Snapshot
    package: HandoffSize
    blockers: list[str]
    grant: Grant


def needs_by_runner(plan: Plan, policy: Policy) -> dict[str, tuple[dict[str, Route], set[str]]]:
    """The routes and the tools that each runner must be able to start."""
    needs: dict[str, tuple[dict[str, Route], set[str]]] = {policy.runner: ({}, set())}
    for spec in task_graph.worked(plan.tasks):
        routes, tools = needs.setdefault(spec.runner or policy.runner, ({}, set()))
        tools.update(spec.tools)
        may_be_reviewed = spec.boundary or rows.is_reviewed(spec)
        names = [spec.route, *([spec.review_route] if may_be_reviewed else [])]
        while names:
            if (name := names.pop()) in policy.routes and name not in routes:
                routes[name] = policy.routes[name]
                names.append(routes[name].fallback or "")
    return needs


def skill_faults(approved: Mapping[str, SkillPin], found: Sequence[SkillPin]) -> Iterator[str]:
    for pin in found:
        if pin != approved.get(pin.name):
            yield f"The skill {pin.name} has changed since approval: approve the plan again."


def root_preflighted(root: Root, blockers: Sequence[str]) -> Events:
    if blockers:
        yield from requests.ask(root, Reason.PREFLIGHT, "\n".join(blockers))
        return
    yield from outages.reroute(root)
    yield Preflighted()
    if root.baseline_proven or root.policy.setup:
        return
    if not root.policy.verify:
        yield BaselineSettled(passed=True)
    elif root.head_start == "awaited":
        yield BaseSetUp()


def rehearsal(root: Root, task: Task) -> Launch:
    """The launch that the task would get next."""
    if not root.index.has_worker(task):
        raise Refusal("no-worker", f"no agent is launched for {task.id}, so it has no handoff")
    name = outages.route_in_use(root, task.spec.route)
    route = root.policy.routes[name]
    return Launch(
        id="L0",
        task=task.id,
        role=schedule.role_of(task),
        axis=None,
        attempt=schedule.next_attempt(root, task),
        generation=task.generation + 1,
        continuity=root.continuity,
        route=name,
        provider=route.provider,
        model=route.model,
    )


def examine(root: Root, launch: Launch, seen: Gathered) -> LaunchVerdict:
    task = root.tasks[launch.task]
    if faults := list(route_use_faults("route", launch.route, launch.role, root.policy)):
        raise Refusal("route", faults[0])
    route = root.policy.routes[launch.route]
    body = handoff.body(root, launch, seen.base, seen.skills)
    manifest = handoff_size.manifest(seen.files)
    snapshot = _snapshot(root, launch, seen, digest(body), digest(manifest))
    resume = None if launch.axis else session_to_resume(root, task, route)
    commit = seen.start if launch.axis else seen.base if launch.role == "review" else None
    ids = tuple(placed.row.id for placed in rows.of_task(root, task))
    terms = {
        "schema": "agentflow-contract/v1",
        "root": root.id,
        "task": task.id,
        "role": launch.role,
        "launch": launch.id,
        "attempt": launch.attempt,
        "actor": task.actor,
        "generation": launch.generation,
        "continuity": launch.continuity,
        "session": resume or seen.session,
        "base": seen.base,
        "writes": [] if launch.axis else task.writes,
        "acceptanceIds": ids,
        "handoffDigest": snapshot.handoff_digest,
        "manifestDigest": snapshot.manifest_digest,
        "preflightDigest": digest(snapshot),
        "pane": seen.bench.pane if seen.bench else None,
        **({"commit": commit, "axis": launch.axis or "specification"} if commit else {}),
    }
    contract_digest = digest(json.dumps(terms))
    grant = Grant(
        route=route,
        runner=root.runner_of(task.id),
        base=seen.base,
        commit=commit,
        contract=json.dumps(terms | {"contractDigest": contract_digest, "manifest": manifest}),
        handoff=body + handoff.closing(launch, contract_digest, ids, commit),
        contract_digest=contract_digest,
        snapshot=snapshot.model_dump_json(),
        session=seen.session,
        resume=resume,
        home=launch.id if launch.axis else writers_home(task),
        acceptance_ids=ids,
        skills=seen.skills,
        timeout=task.spec.timeout or root.policy.limits.timeout,
        hosted="hosted_mutation" in snapshot.permissions,
    )
    # The launch's own identifiers count in size but not in the digest, which can thus be excepted.
    own = (
        SentFile(path="handoff.md", size=len(grant.handoff.encode()), digest=digest(body)),
        SentFile(path="contract.json", size=len(grant.contract.encode()), digest=digest(manifest)),
    )
    limit = root.policy.package_limits.get(f"{launch.role}/{route.provider}")
    measured = handoff_size.measure((*own, *seen.files), limit)
    return LaunchVerdict(snapshot, measured, list(_blockers(root, launch, seen, snapshot)), grant)


def authorise(root: Root, launch: Launch, seen: Gathered) -> Events:
    try:
        found = examine(root, launch, seen)
        blockers = found.blockers + handoff_size.faults(found.package)
    except Refusal as refusal:
        blockers = [refusal.message]
    if blockers:
        yield from attempts.block(
            root, root.tasks[launch.task], Reason.LAUNCH_BLOCKED, "\n".join(blockers)
        )
        return
    yield LaunchAuthorised(
        launch=launch.id,
        base=seen.base,
        contract_digest=found.grant.contract_digest,
        grant=found.grant,
        pane=seen.bench.pane if seen.bench else None,
    )


def _snapshot(root: Root, launch: Launch, seen: Gathered, body: str, manifest: str) -> Snapshot:
    task, route = root.tasks[launch.task], root.policy.routes[launch.route]
    placed = (*rows.of_task(root, task), *rows.of_root(root))
    writing = set(schedule.overlapping(root, task)) if not launch.axis else set()
    return Snapshot(
        root=root.id,
        task=task.id,
        epoch=root.epoch,
        continuity=root.continuity,
        actor=task.actor,
        generation=launch.generation,
        base=seen.base,
        bench=seen.bench,
        writes=() if launch.axis else task.writes,
        overlapping_writers=tuple(
            other.task
            for other in root.index.live.values()
            if other.task in writing and other.stage == "running" and not other.axis
        ),
        tools=task.spec.tools,
        skills=seen.skills,
        handoff_digest=body,
        manifest_digest=manifest,
        acceptance={row.key: evidence.standing(root, row) for row in placed},
        provider=route.provider,
        role=launch.role,
        model=route.model,
        effort=route.effort,
        launches=root.spent,
        cap=root.cap,
        policy_revision=root.revision,
        permissions=() if launch.axis else task.spec.permissions,
    )


def _blockers(root: Root, launch: Launch, seen: Gathered, snapshot: Snapshot) -> Iterator[str]:
    yield from seen.faults
    yield from skill_faults(root.approval.skills, seen.skills)
    if snapshot.overlapping_writers:
        yield f"Its writes overlap those of {some(snapshot.overlapping_writers)}, still running."
    if not (bench := seen.bench):
        return
    if not attempts.holds_claim(root, launch):
        yield "Its claim is no longer current."
    if bench.head != seen.start or not bench.clean:
        yield f"Its worktree is not a clean checkout of {seen.start}."
    if bench.foreign_processes:
        pids = some([str(pid) for pid in bench.foreign_processes])
        yield f"Other processes are at work in its worktree: end {pids}."
    if bench.missing_tools:
        yield f"These tools are not on the approved PATH: {some(bench.missing_tools)}."


def writers_home(task: Task) -> str:
    """All of a task's writers share one home, since a session resumes only where it began."""
    return f"task-{task.id}"


def session_to_resume(root: Root, task: Task, route: Route) -> str | None:
    for earlier in (root.launches[name] for name in reversed(task.launches)):
        if not earlier.axis and earlier.session:
            same = (earlier.provider, earlier.model) == (route.provider, route.model)
            return earlier.session if same else None
    return None


def unproven_routes(root: Root) -> dict[str, list[str]]:
    """By runner: those first used late, when a fault in a login or a model would cost the night."""
    plan, policy = root.approval.plan, root.policy
    proven = {launch.route for launch in root.launches.values() if launch.grant}
    # Where all the tasks that could go first share a route, the first launch proves it.
    first = {
        spec.route
        for spec in task_graph.worked(plan.tasks)
        if root.index.is_ready(task := root.tasks[spec.id]) or task.id in root.index.active
    }
    proven |= first if len(first) == 1 else set()
    found = {
        runner: [
            n for n, route in routes.items() if route.provider != "command" and n not in proven
        ]
        for runner, (routes, _) in needs_by_runner(plan, policy).items()
    }
    return {runner: names for runner, names in found.items() if names}
