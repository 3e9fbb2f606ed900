"""Everything on this machine that would stop a launch, each with its fix."""

import os
from collections.abc import Collection, Iterator, Mapping

from agentflowd.core.common import Refusal
from agentflowd.core.model import Route
from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.providers import provider
from agentflowd.runners import environment, programs
from agentflowd.runners.machine import Machine
from agentflowd.runners.programs import ApprovedFiles
from agentflowd.runners.sandbox import repository
from agentflowd.runners.sandbox.backends import Landlock
from agentflowd.runners.sandbox.openings import is_sealed, openings
from agentflowd.runners.wrapper.landlock import SOCKET_ABI
from agentflowd.workspace.command import threaded


async def blockers(
    machine: Machine, approved: ApprovedFiles, routes: Mapping[str, Route], tools: Collection[str]
) -> list[str]:
    site = approved.site
    found = []
    try:
        sandbox = await machine.sandbox(site.policy.sandbox.mode)
        if (
            isinstance(sandbox, Landlock)
            and sandbox.abi < SOCKET_ABI
            and site.policy.sandbox.sockets
        ):
            found.append(
                "This kernel's Landlock cannot open one Unix socket without opening all: install "
                "bubblewrap, or use TCP and remove `sandbox.sockets`."
            )
        if sandbox.name != "off":
            found += await threaded(lambda: list(repository.faults(site, moves=sandbox.moves)))()
    except Refusal as refusal:
        found.append(refusal.message)
    needed = dict.fromkeys(tools, "A task")
    for name, route in routes.items():
        program = provider(route.provider).program(route)
        if route.provider == "command":
            try:
                program = (await approved.command((*route.command, *route.args), dry=True))[0]
            except Refusal as refusal:
                found.append(f"Route {name}: {refusal.message}")
                continue
        if not approved.holds(program):
            needed[program] = f"Route {name}"
    return found + await threaded(lambda: list(_on_disk(machine.home, approved, routes, needed)))()


def _on_disk(
    home: Home, approved: ApprovedFiles, routes: Mapping[str, Route], needed: Mapping[str, str]
) -> Iterator[str]:
    site = approved.site
    for program, who in needed.items():
        if missing := programs.missing(site, program):
            yield (
                f"{who} needs {missing}, which is not on the approved PATH or not executable: "
                "install it, or approve again from a shell that finds it."
            )
    for key, level, _, path in openings(site):
        if is_sealed(home, site, level, path):
            yield f"`sandbox.{key}` names {path}, which no worker may have: remove it."
        elif key == "writable" and not os.path.exists(path):
            yield f"`sandbox.writable` names {path}, which does not exist: create it."
    for name, route in routes.items():
        if fault := login_fault(home, site, route):
            yield f"Route {name}: {fault}"


def login_fault(home: Home, site: Site, route: Route) -> str | None:
    env = environment.inherited(site, environment.passed_names(site, hosted=False, route=route.env))
    return provider(route.provider).login_fault(route, home.login(route.provider), env)
