"""Confined runs that belong to no root: launched as a task's would be, and then forgotten."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio

from agentflowd.core.common import Refusal, one_line
from agentflowd.core.model import CommandRun, Policy, Route
from agentflowd.core.model.facts import Exit
from agentflowd.core.model.route_rules import served_matches
from agentflowd.places import root_key
from agentflowd.ports import Job, Placement, Runner, Site
from agentflowd.supervisor.real_world import RealWorld
from agentflowd.workspace import files
from agentflowd.workspace.checkout import Checkout
from agentflowd.workspace.command import threaded

Outcome = TypeVar("Outcome")

_TROUBLES = {
    "login": "the login was refused: run `agentflowctl login {}`, or correct the route's key.",
    "usage-limit": "the usage limit is reached: wait for its reset.",
    "outage": "the provider does not answer: check the network and proxy, or try later.",
    "unknown-model": "{} does not know this model: correct the route's `model`.",
}
_turns: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()


def site_for(purpose: str, checkout: Checkout, policy: Policy, path: str) -> Site:
    return Site(
        key=root_key(checkout.git_dir, f"{purpose}+"),  # No root can have this id.
        git_dir=checkout.git_dir,
        checkout=checkout.top,
        base=checkout.head,
        path=path,
        policy=policy,
    )


def for_routes(site: Site, *routes: Route) -> Site:
    """Only a repository's own program can need what `setup` makes, which may take minutes."""
    if any(route.provider == "command" for route in routes):
        return site
    return site.model_copy(update={"policy": site.policy.model_copy(update={"setup": None})})


@asynccontextmanager
async def runner_for(world: RealWorld, site: Site) -> AsyncIterator[Runner]:
    """Callers with one purpose and repository take turns."""
    turn = _turns.setdefault(site.key, anyio.Lock())
    async with turn:
        runner = world.runner(site.policy.runner, site)
        try:
            yield runner
        finally:
            # The site's key is always the same, so this also clears what a killed daemon left.
            with anyio.CancelScope(shield=True):
                await runner.clean()
                await runner.aclose()
                await world.git(site.git_dir).delete_refs(f"refs/agentflow/{site.key}")
                await threaded(files.remove)(world.home.root_state(site.key))


async def tidily(world: RealWorld, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """A daemon that stops drops its requests, but lets its own tasks clean up. So this is one."""
    outcomes: list[Outcome | Exception] = []

    async def run() -> None:
        try:
            outcomes.append(await work())
        except Exception as error:
            outcomes.append(error)

    task = world.machine.soon(run)
    try:
        await task.wait()
    finally:
        task.cancel()
    if isinstance(outcome := outcomes[0], Exception):
        raise outcome
    return outcome


async def prepare(runner: Runner, job: Job) -> None:
    bench = await runner.prepare(Placement(launch=job.launch, start=job.base, base=job.base))
    if isinstance(bench, CommandRun):
        raise _failed(f"the policy's `setup` failed: mend it.{quoted(bench.output)}")


async def call(runner: Runner, job: Job) -> tuple[Exit, bytes]:
    """Runs a prepared job, and gives its answer. Refuses, with the fix, if there is none."""
    exit = await runner.run(job)
    ref = f"refs/agentflow/{runner.site.key}/{job.launch}"
    output = await runner.collect(job.launch, ref, [job.base])
    if trouble := exit.trouble:
        raise _failed(_TROUBLES[trouble.kind].format(job.route.provider) + quoted(trouble.detail))
    if exit.served_model and not served_matches(job.route, exit.served_model):
        fix = "name a model that your account has"
        raise _failed(f"{exit.served_model} answered in its place: {fix}.")
    if output.result is None:
        ending = f"exit status {exit.status}" if exit.ending == "exited" else exit.ending
        fix = "check the route's program and `args`"
        raise _failed(f"it gave no result ({ending}): {fix}.{quoted(exit.last_words)}")
    return exit, output.result


def quoted(output: str) -> str:
    return "".join(f"\n> {one_line(line, 200)}" for line in output.strip().splitlines()[-5:])


def _failed(account: str) -> Refusal:
    return Refusal("call-failed", account)
