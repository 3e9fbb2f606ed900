"""A provider's troubles hold that provider, cost no launch, and let the same launch continue."""

from agentflowd.core.common import hostnames
from agentflowd.core.flow import requests
from agentflowd.core.launch import hosts_reached
from agentflowd.core.model import Events, Launch, Reason, Root
from agentflowd.core.model.events.launches import (
    FallbackTaken,
    HoldLifted,
    HoldPlaced,
    LaunchExited,
)
from agentflowd.core.model.facts import Exit, Trouble
from agentflowd.core.model.records import Hold

_LONGEST_BACKOFF = 3600
_LONGEST_UNATTENDED_WAIT = 86400


def route_in_use(root: Root, name: str) -> str:
    """The named route, or the approved fallback that has taken over from it."""
    while name in root.fallbacks:
        name = root.fallbacks[name]
    return name


def hold_on(root: Root, route: str, provider: str | None = None) -> Hold | None:
    provider = provider or root.policy.routes[route].provider
    return root.holds.get(f"provider:{provider}") or root.holds.get(f"route:{route}")


def launch_exited(root: Root, launch: Launch, exit: Exit, now: float) -> Events:
    trouble = None if launch.stopping or _is_rerouted(root, launch) else exit.trouble
    interrupted = trouble.kind != "unknown-model" if trouble else exit.ending == "lost"
    continues = interrupted and not launch.stopping
    yield LaunchExited(launch=launch.id, exit=exit, continues=continues)
    yield from hosts_reached.seen(root, (), exit.denied, launch.task)
    if trouble and (lines := hostnames.allowing(exit.denied)):  # The CLI may blame its login.
        note = f"The sandbox denied it a host. To allow that, add under [sandbox]: {lines[0]}"
        trouble = trouble.model_copy(update={"detail": f"{trouble.detail}\n{note}"})
    if trouble and trouble.kind == "unknown-model":
        yield from _stop_route(root, launch, trouble, now)
    elif trouble:
        yield from _hold_provider(root, launch, trouble, now)
    if continues and launch.interruptions > root.policy.limits.continuations:
        cause = trouble.detail or trouble.kind if trouble else "its processes vanished"
        message = f"Launch {launch.id} was interrupted {launch.interruptions} times: {cause}"
        yield from requests.park(root, root.tasks[launch.task], Reason.CONTINUATION_LIMIT, message)


def reroute(root: Root) -> Events:
    """A launch that waits for a provider gives way, at no cost, to one on its revised route."""
    for launch in list(root.index.live.values()):
        waits = launch.stage == "suspended" and _is_rerouted(root, launch)
        if waits and launch.exit and launch.exit.trouble:
            yield LaunchExited(launch=launch.id, exit=launch.exit)


def lift_expired(root: Root, now: float) -> Events:
    for topic, hold in list(root.holds.items()):
        if hold.until is not None and hold.until <= now:
            yield HoldLifted(topic=topic)


def _is_rerouted(root: Root, launch: Launch) -> bool:
    return bool(launch.grant and launch.grant.route != root.policy.routes.get(launch.route))


def _hold_provider(root: Root, launch: Launch, trouble: Trouble, now: float) -> Events:
    topic = f"provider:{launch.provider}"
    if topic in root.topics:
        return
    backoff = min(
        root.policy.limits.backoff * 2 ** min(launch.interruptions - 1, 30), _LONGEST_BACKOFF
    )
    wake = trouble.resets_at if trouble.resets_at and trouble.resets_at > now else now + backoff
    until: float | None = max(wake, held.until or 0) if (held := root.holds.get(topic)) else wake
    if trouble.kind == "login":
        until = None
        message = f"{launch.provider} is not logged in; work goes on once it is. {trouble.detail}"
        yield from requests.ask(root, Reason.LOGIN, message.strip(), topic)
    elif wake - now > _LONGEST_UNATTENDED_WAIT:
        until = None
        message = f"{launch.provider}'s usage limit resets in {(wake - now) / 86400:.1f} days."
        yield from requests.ask(
            root, Reason.USAGE_LIMIT, f"{message} {trouble.detail}".strip(), topic
        )
    hold = Hold(kind=trouble.kind, route=launch.route, since=now, until=until)
    yield HoldPlaced(topic=topic, hold=hold)


def _stop_route(root: Root, launch: Launch, trouble: Trouble, now: float) -> Events:
    route = root.policy.routes[launch.route]
    if launch.route in root.fallbacks:
        return  # Another launch on this route found out first.
    if route.fallback and route_in_use(root, route.fallback) != launch.route:
        yield FallbackTaken(route=launch.route, fallback=route.fallback)
        return
    topic = f"route:{launch.route}"
    message = (
        f"{launch.provider} does not know the model {launch.model!r}. Correct "
        f"[routes.{launch.route}] in the policy and approve the plan again. {trouble.detail}"
    )
    yield from requests.ask(root, Reason.UNKNOWN_MODEL, message.strip(), topic)
    hold = Hold(kind="unknown-model", route=launch.route, since=now, until=None)
    yield HoldPlaced(topic=topic, hold=hold)
