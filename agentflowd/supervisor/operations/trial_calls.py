"""One tiny real call on each route, launched exactly as a task would be, and then forgotten."""

import json
from collections.abc import Collection
from typing import NamedTuple

import anyio

from agentflowd.core import handoff, results
from agentflowd.core.base import Refusal, digest
from agentflowd.core.facts import CommandRun, Delivery, Exit
from agentflowd.core.policy import Route
from agentflowd.core.routes import served_matches
from agentflowd.core.text import one_line
from agentflowd.ports import Job, Placement, Runner, Site, Unavailable
from agentflowd.store import locks
from agentflowd.supervisor.assembly import RealWorld
from agentflowd.workspace import files
from agentflowd.workspace.command import threaded

_SECONDS = 120
_TASK = "doctor"
_TROUBLES = {
    "login": "the login was refused: run `agentflowctl login {}`, or correct the route's key.",
    "usage-limit": "the usage limit is reached: wait for its reset.",
    "outage": "the provider does not answer: check the network and proxy, or try later.",
    "unknown-model": "{} does not know this model: correct the route's `model`.",
}


class Call(NamedTuple):
    passed: bool
    account: str


async def call_each(world: RealWorld, site: Site, routes: Collection[str]) -> dict[str, Call]:
    if not (lock := locks.try_lock(world.home.state / "doctor.lock")):
        raise Refusal("busy", "Another `doctor --live` is under way: wait for it.")
    # Only a repository's own program can need what `setup` makes, which may take minutes.
    if all(site.policy.routes[name].provider != "command" for name in routes):
        site = site.model_copy(update={"policy": site.policy.model_copy(update={"setup": None})})
    calls: dict[str, Call] = {}

    async def call(name: str) -> None:
        try:
            calls[name] = await _call(world, runner, _job(site, name, world.unique()))
        except (Refusal, Unavailable, OSError) as error:
            calls[name] = Call(False, str(error))

    with lock:
        runner = world.runner(site.policy.runner, site)
        try:
            async with anyio.create_task_group() as tasks:
                for name in routes:
                    tasks.start_soon(call, name)
        finally:
            # The site's key is always the same, so this also clears what a killed daemon left.
            with anyio.CancelScope(shield=True):
                await runner.clean()
                await runner.aclose()
                await world.git(site.git_dir).delete_refs(f"refs/agentflow/{site.key}")
                await threaded(files.remove)(world.home.root_state(site.key))
    return calls


def _job(site: Site, name: str, unique: str) -> Job:
    route = site.policy.routes[name]
    role = next((role for role in route.roles if role != "review"), "review")
    commit = site.base if role == "review" else None
    named = {"task": _TASK, "contractDigest": digest(unique)}
    contract = {**named, "role": role, "acceptanceIds": [], "base": site.base, "attempt": 1}
    answer = {"schema": results.SCHEMA, **named, "outcome": "completed", "summary": "Ready"}
    if commit:
        contract |= {"commit": commit, "axis": "standards"}
        answer |= {"verdict": "approve", "reviewedCommit": commit}
    channel = (
        "Write this JSON to `$AGENTFLOW_INBOX/result.json`"
        if route.provider == "command"
        else "Give this JSON as your final answer"
    )
    return Job(
        launch=unique,
        run=1,
        role=role,
        route=route,
        base=site.base,
        contract=json.dumps(contract),
        prompt=f"This only tests the connection: read and change nothing. {channel}.\n\n"
        f"```json\n{json.dumps(answer)}\n```\n",
        answer_schema=handoff.answer_schema(_TASK, digest(unique), (), commit),
        home=unique,
        session=unique,
        timeout=min(_SECONDS, site.policy.limits.timeout),
    )


async def _call(world: RealWorld, runner: Runner, job: Job) -> Call:
    bench = await runner.prepare(Placement(launch=job.launch, start=job.base, base=job.base))
    if isinstance(bench, CommandRun):
        return Call(False, f"the policy's `setup` failed: mend it.{_quoted(bench.output)}")
    began = world.clock.now()
    exit = await runner.run(job)
    seconds = world.clock.now() - began
    ref = f"refs/agentflow/{runner.site.key}/{job.launch}"
    delivery = await runner.collect(job.launch, ref, [job.base])
    if fault := _provider_fault(job.route, exit) or _answer_fault(job, exit, delivery):
        return Call(False, fault)
    unverified = job.route.model and not exit.served_model
    return Call(True, f"answered in {seconds:.1f} s" + ", model unverified" * bool(unverified))


def _provider_fault(route: Route, exit: Exit) -> str | None:
    if trouble := exit.trouble:
        return _TROUBLES[trouble.kind].format(route.provider) + _quoted(trouble.detail)
    if exit.served_model and not served_matches(route, exit.served_model):
        return f"{exit.served_model} answered in its place: name a model that your account has."
    return None


def _answer_fault(job: Job, exit: Exit, delivery: Delivery) -> str | None:
    if delivery.result is None:
        ending = f"exit status {exit.status}" if exit.ending == "exited" else exit.ending
        fix = "check the route's program and `args`"
        return f"it gave no result ({ending}): {fix}.{_quoted(exit.last_words)}"
    try:
        if results.parse(delivery.result).contract_digest != digest(job.session):
            return "its result must repeat the `contractDigest` of $AGENTFLOW_CONTRACT."
    except Refusal as refusal:
        return f"it must keep the worker contract, but {refusal.message}"
    return None


def _quoted(output: str) -> str:
    return "".join(f"\n> {one_line(line, 200)}" for line in output.strip().splitlines()[-5:])
