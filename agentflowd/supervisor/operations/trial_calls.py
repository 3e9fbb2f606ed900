"""One tiny real call on each route, launched exactly as a task would be, and then forgotten."""

import json
from collections.abc import Collection
from dataclasses import dataclass

import anyio

from agentflowd.core.common import Refusal, digest
from agentflowd.core.launch import handoff, result_validation
from agentflowd.core.launch.preflight import unproven_routes
from agentflowd.core.model import Root, worker_result
from agentflowd.core.model.policy import answer_channel
from agentflowd.places import root_key
from agentflowd.ports import Job, Runner, Site, Unavailable
from agentflowd.supervisor.context import site_of
from agentflowd.supervisor.operations import one_off
from agentflowd.supervisor.real_world import RealWorld

_SECONDS = 120
_TASK = "doctor"


@dataclass(frozen=True)
class Call:
    passed: bool
    account: str


async def call_each(world: RealWorld, site: Site, routes: Collection[str]) -> dict[str, Call]:
    site = one_off.for_routes(site, *(site.policy.routes[name] for name in routes))

    async def call(name: str) -> Call:
        try:
            return await _call(world, runner, _job(site, name, world.unique()))
        except (Refusal, Unavailable, OSError) as error:
            return Call(False, str(error))

    async with one_off.runner_for(world, site) as runner:
        return dict(zip(routes, await anyio.amap(call, routes), strict=True))


async def call_unproven(world: RealWorld, root: Root) -> dict[str, Call]:
    """Those routes whose first launch may come only after the owner has left."""
    site = site_of(root.approval)
    key = root_key(site.git_dir, f"{_TASK}+")  # As `doctor`'s: either clears what the other left.
    calls: dict[str, Call] = {}
    for runner, routes in unproven_routes(root).items():
        policy = site.policy.model_copy(update={"runner": runner})
        trial = site.model_copy(update={"key": key, "policy": policy})
        calls |= await call_each(world, trial, routes)
    return calls


def _job(site: Site, name: str, unique: str) -> Job:
    route = site.policy.routes[name]
    role = next((role for role in route.roles if role != "review"), "review")
    commit = site.base if role == "review" else None
    named = {"task": _TASK, "contractDigest": digest(unique)}
    contract = {**named, "role": role, "acceptanceIds": [], "base": site.base, "attempt": 1}
    answer = {"schema": worker_result.SCHEMA, **named, "outcome": "completed", "summary": "Ready"}
    if commit:
        contract |= {"commit": commit, "axis": "standards"}
        answer |= {"verdict": "approve", "reviewedCommit": commit}
    channel = answer_channel(route.provider)
    return Job(
        launch=unique,
        role=role,
        route=route,
        base=site.base,
        contract=json.dumps(contract),
        prompt=f"This only tests the connection: read and change nothing. {channel}\n\n"
        f"```json\n{json.dumps(answer)}\n```\n",
        answer_schema=handoff.answer_schema(_TASK, digest(unique), (), commit),
        home=unique,
        session=unique,
        timeout=min(_SECONDS, site.policy.limits.timeout),
    )


async def _call(world: RealWorld, runner: Runner, job: Job) -> Call:
    await one_off.prepare(runner, job)
    began = world.clock.now()
    exit, answer = await one_off.call(runner, job)
    seconds = world.clock.now() - began
    if fault := _answer_fault(job, answer):
        return Call(False, fault)
    unverified = ", model unverified" if job.route.model and not exit.served_model else ""
    return Call(True, f"answered in {seconds:.1f} s{unverified}")


def _answer_fault(job: Job, answer: bytes) -> str | None:
    try:
        if result_validation.parse(answer).contract_digest != digest(job.session):
            return "its result must repeat the `contractDigest` of $AGENTFLOW_CONTRACT."
    except Refusal as refusal:
        return f"it must keep the worker contract, but {refusal.message}"
    return None
