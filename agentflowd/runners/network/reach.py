"""Puts together the rules of one run."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from agentflowd.core.common import hostnames
from agentflowd.core.common.hostnames import Host
from agentflowd.core.model import Policy, Route
from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.runners.network import learnt, owner, public
from agentflowd.runners.sandbox.backends import Backend
from agentflowd.runners.wrapper.network.rules import Rules

NOTHING = Rules([], [], [], False, {}, [], [], [])._asdict()


def is_limited(policy: Policy, backend: Backend) -> bool:
    return backend.limits_network and not policy.sandbox.is_open


def is_owners_code(site: Site, commit: str, command: str) -> bool:
    """Nothing that a worker wrote runs, so it may reach any host, and what it reaches is kept."""
    return commit == site.base and command == site.policy.baseline


def rules(
    home: Home, site: Site, passed: Iterable[str], route: Route | None, *, learns: bool
) -> dict[str, Any]:
    """For `Order.network`. `passed` are the names of the variables that the run is given."""
    sandbox, provider = site.policy.sandbox, public.of_route(route, os.environ) if route else []
    listed, settings = hostnames.parsed(sandbox.network), owner.read(site.git_dir, provider)
    implied = [*public.REGISTRIES, *settings.mirrors, *provider]
    implied += hostnames.parsed(learnt.read(home, site))
    implied += (host for _, host in services(passed))
    return Rules(
        hosts=[
            *(Host("localhost", host.port) if host.is_loopback else host for host in listed),
            *(host for host in implied if not host.is_loopback),
        ],
        ports=sorted({*sandbox.ports, *_ports(listed)}),
        ports_in_use=sorted(set(_ports(implied))),
        learns=learns,
        upstream=settings.upstream,
        direct=settings.direct,
        overruling=settings.overruling,
        unremarked=list(public.TELEMETRY) if route else [],
    )._asdict()


def services(names: Iterable[str]) -> Iterator[tuple[str, Host]]:
    """The loopback URLs in these variables. A proxy's would be a way round the list."""
    for name in names:
        if not name.lower().endswith("_proxy"):
            found = hostnames.in_urls(os.environ.get(name, ""))
            yield from ((name, host) for host in found if host.is_loopback)


def _ports(hosts: Iterable[Host]) -> Iterator[int]:
    return (host.port for host in hosts if host.is_loopback and host.port)
