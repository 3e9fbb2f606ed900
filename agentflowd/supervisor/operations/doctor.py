"""Looks for whatever would stop a night's work, as the daemon itself sees the machine."""

import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

from agentflowd.core.common import Refusal, Value
from agentflowd.core.model import Policy
from agentflowd.core.model.facts import Notice
from agentflowd.host import notify
from agentflowd.host.service import service_name
from agentflowd.places import user_config
from agentflowd.ports import Check, Site, Unavailable
from agentflowd.runners.environment import named_by
from agentflowd.runners.network import notes
from agentflowd.runners.preflight import login_fault
from agentflowd.runners.sandbox import trials
from agentflowd.supervisor.operations import one_off, trial_calls
from agentflowd.supervisor.operations.approve import read_policy
from agentflowd.supervisor.real_world import RealWorld
from agentflowd.workspace import command
from agentflowd.workspace.checkout import OLDEST_GIT, Checkout, inspect, locate
from agentflowd.workspace.command import threaded

_TOO_LITTLE_SPACE, _LITTLE_SPACE = 200e6, 2e9
_TRIAL_SECONDS = 120


class Caller(Value):
    """What only the client knows: its shell, and the service that it manages."""

    path: str
    variables: frozenset[str] = frozenset()  # Names only.
    service_installed: bool = False
    logout_advice: str | None = None


@dataclass(frozen=True)
class Symptom:
    status: Literal["ok", "note", "fault"]
    subject: str
    message: str  # A fault's message includes its fix.
    login: str | None = None  # The agent that `login` must sign in.


async def examine(world: RealWorld, folder: str, caller: Caller, *, live: bool) -> list[Symptom]:
    found, checkout, policy = [await _git()], None, None
    if not await locate(folder):
        found.append(Symptom("note", "repository", "None here: run it in one to check its routes."))
    elif found[0].status == "ok":
        subject = "repository"
        try:
            checkout = await inspect(folder)
            found += _repository(checkout)
            subject = "policy"
            policy = await threaded(read_policy)(checkout.top)
        except (Refusal, Unavailable) as error:
            found.append(Symptom("fault", subject, str(error)))
    found.append(await _sandbox(world, policy or Policy()))
    if checkout and policy:
        site = one_off.site_for("doctor", checkout, policy, caller.path)
        if found[-1].status == "ok" and policy.runner == "local" and not checkout.blockers:
            found += await _trials(world, site)
        said = {finding.message for finding in found}
        found += [f async for f in _routes(world, site, live) if f.message not in said]
        found += _variables(policy, caller)
    if caveat := await notes.caveat(world.machine, policy or Policy()):
        found.append(Symptom("note", "network", caveat))
    found += await _disks(str(world.home.path), *([checkout.git_dir] if checkout else ()))
    found += _service(caller)
    return found + await _notifications(world, live)


@threaded
def _git() -> Symptom:
    try:
        answer = command.spawn(["git", "version"], env=command.environment())
    except Refusal as refusal:
        return Symptom("fault", "git", f"{refusal.message}. {_restart_advice()}")
    if tuple(map(int, re.findall(r"\d+", answer.line)[:2])) < OLDEST_GIT:
        said, oldest = answer.line or answer.stderr.strip(), ".".join(map(str, OLDEST_GIT))
        return Symptom("fault", "git", f"{said}: install git {oldest} or later.")
    return Symptom("ok", "git", answer.line.removeprefix("git "))


def _repository(checkout: Checkout) -> Iterator[Symptom]:
    yield from (Symptom("fault", "repository", blocker) for blocker in checkout.blockers)
    if not checkout.blockers:
        yield Symptom("ok", "repository", checkout.top)
    yield from (Symptom("note", "repository", note) for note in checkout.notes)


async def _sandbox(world: RealWorld, policy: Policy) -> Symptom:
    if policy.sandbox.mode == "off":
        return Symptom("note", "sandbox", "Off by policy: workers can do all that you can.")
    try:
        return Symptom("ok", "sandbox", (await world.machine.sandbox(policy.sandbox.mode)).name)
    except (Refusal, Unavailable, OSError) as error:
        return Symptom("fault", "sandbox", str(error))


async def _trials(world: RealWorld, site: Site) -> list[Symptom]:
    chosen = trials.trials(site.policy, sys.platform)
    limits = site.policy.limits.model_copy(update={"check_timeout": _TRIAL_SECONDS})
    policy = site.policy.model_copy(update={"setup": None, "limits": limits})
    check = Check(commit=site.base, base=site.base, command=trials.script(chosen))
    try:
        async with one_off.runner_for(world, site.model_copy(update={"policy": policy})) as runner:
            run = await runner.check(check)
    except (Refusal, Unavailable, OSError) as error:
        return [Symptom("fault", "sandbox", str(error))]
    faults = [
        f"A run cannot {trial.what}. {trial.fix}{one_off.quoted(said)}"
        for trial, said in trials.failures(chosen, run.output)
    ]
    if not run.passed:
        faults.append(f"A trial run did not finish ({run.ending}).{one_off.quoted(run.output)}")
    passed = Symptom("ok", "sandbox", f"{len(chosen)} things that agents and tools do work in it")
    return [Symptom("fault", "sandbox", fault) for fault in faults] or [passed]


async def _routes(world: RealWorld, site: Site, live: bool) -> AsyncIterator[Symptom]:
    routes = site.policy.routes
    if not routes:
        yield Symptom("fault", "policy", "There is no route: run `agentflowctl init`.")
    try:
        async with aclosing(world.runner(site.policy.runner, site)) as runner:
            common = await runner.blockers({}, ())
            own = {name: await runner.blockers({name: routes[name]}, ()) for name in routes}
        for blocker in common:
            yield Symptom("fault", "policy", blocker)
        ready = [name for name in routes if not own[name]]
        calls = await trial_calls.call_each(world, site, ready) if live and ready else {}
    except (Refusal, Unavailable, OSError) as error:
        yield Symptom("fault", "routes", str(error))
        return
    for name, route in routes.items():
        subject = f"route {name}"
        described = " ".join(filter(None, (route.provider, route.model, route.effort)))
        if faults := [blocker for blocker in own[name] if blocker not in common]:
            login = route.provider if login_fault(world.home, site, route) else None
            for fault in faults:
                yield Symptom("fault", subject, fault.removeprefix(f"Route {name}: "), login)
        elif call := calls.get(name):
            yield Symptom("ok" if call.passed else "fault", subject, f"{described}: {call.account}")
        else:
            yield Symptom("ok", subject, f"{described}: found, but not called")


def _variables(policy: Policy, caller: Caller) -> Iterator[Symptom]:
    for name in sorted(named_by(policy) - os.environ.keys()):
        if name in caller.variables:
            message = f"Your shell has {name}, but the daemon does not. {_restart_advice()}"
            yield Symptom("fault", "variables", message)
        else:
            message = f"{name} is not set. If it is needed, export it. {_restart_advice()}"
            yield Symptom("note", "variables", message)


def _restart_advice() -> str:
    step = "service install" if service_name() else "shutdown"
    return f"After `agentflowctl {step}`, the daemon has what this shell has."


@threaded
def _disks(*folders: str) -> list[Symptom]:
    found = []
    for folder in {os.stat(folder).st_dev: folder for folder in reversed(folders)}.values():
        free = shutil.disk_usage(folder).free
        message = f"{free / 1e9:.1f} GB" if free >= 1e9 else f"{free / 1e6:.0f} MB"
        message += f" free at {folder}"
        if free < _LITTLE_SPACE:
            message += ": make room; `agentflowctl clean` retires finished roots."
            found.append(Symptom("fault" if free < _TOO_LITTLE_SPACE else "note", "disk", message))
        else:
            found.append(Symptom("ok", "disk", message))
    return found


def _service(caller: Caller) -> Iterator[Symptom]:
    install = "run `agentflowctl service install`."
    if not caller.service_installed:
        yield Symptom("note", "service", f"Nothing restarts the daemon after a crash: {install}")
    elif name := service_name():
        yield Symptom("ok", "service", name)
    else:
        yield Symptom("fault", "service", f"This daemon was started outside the service: {install}")
    if caller.logout_advice:
        yield Symptom("note", "service", caller.logout_advice)


async def _notifications(world: RealWorld, live: bool) -> list[Symptom]:
    path = user_config() / "notify.toml"
    try:
        settings = await threaded(notify.notify_settings)()
    except Refusal as refusal:
        return [Symptom("fault", "notify", refusal.message)]
    if not notify.channels(settings):
        message = f"Nothing tells you of a request: write `desktop = true` in {path}."
        return [Symptom("note", "notify", message)]
    failures = await threaded(notify.missing_programs)(settings)
    if live:
        key, body = world.unique(), "Notifications reach you."
        notice = Notice(key=key, kind="completion", root="doctor", title="A test", body=body)
        failures = await notify.deliver(notice, settings) | failures
    return [
        Symptom("fault", "notify", f"{name}: {failures[name]}. Mend that, or change {path}.")
        if name in failures
        else Symptom("ok", "notify", f"{name}: {'a test was sent' if live else 'set'}")
        for name in notify.channels(settings)
    ]
