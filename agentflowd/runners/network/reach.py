"""Puts together the rules of one run, with the hosts of the registries and the providers."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentflowd.core.common import hostnames
from agentflowd.core.common.hostnames import Host, in_urls
from agentflowd.core.model import Policy, Route
from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.providers import AGENTS
from agentflowd.runners.network import learnt, mirrors_and_proxy
from agentflowd.runners.sandbox.backends import Backend
from agentflowd.runners.wrapper.network.rules import Rules

_REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
    *("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"),
    # Go's proxy sends large modules on to Google's storage, and so does Dart's.
    *("proxy.golang.org", "sum.golang.org", "storage.googleapis.com", "pub.dev"),
    *("repo.maven.apache.org", "repo1.maven.org", "maven.google.com", "dl.google.com"),
    *("plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"),
    *("rubygems.org", "index.rubygems.org", "api.nuget.org", "repo.packagist.org", "repo.hex.pm"),
    *("hackage.haskell.org", "cdn.cocoapods.org"),
)
REGISTRIES = [Host(name, 443) for name in _REGISTRIES]
NOTHING = Rules([], [], [], False, {}, [], [], [])._asdict()
TELEMETRY = [host for agent in AGENTS.values() for host in agent.telemetry]


def of_route(route: Route, env: Mapping[str, str]) -> list[Host]:
    """Its configured server or else its provider's, and where its login is refreshed."""
    named = {name: env[name] for name in route.env if env.get(name)}
    words = [value for name, value in named.items() if not name.lower().endswith("_proxy")]
    agent = AGENTS.get(route.provider)
    if agent:  # A command's arguments are code, not settings.
        words += route.args
    own = agent.hosts(route, named) if agent else ()
    return [host for word in words for host in in_urls(word)] + [Host(n.lower(), 443) for n in own]


def is_limited(policy: Policy, backend: Backend) -> bool:
    return backend.limits_network and not policy.sandbox.is_open


def is_owners_code(site: Site, commit: str, command: str) -> bool:
    """Nothing that a worker wrote runs, so it may reach any host, and what it reaches is kept."""
    return commit == site.base and command == site.policy.baseline


def rules(
    home: Home, site: Site, passed: Iterable[str], route: Route | None, *, learns: bool
) -> dict[str, Any]:
    """For `Order.network`. `passed` are the names of the variables that the run is given."""
    sandbox, provider = site.policy.sandbox, of_route(route, os.environ) if route else []
    listed, settings = (
        hostnames.parsed(sandbox.network),
        mirrors_and_proxy.read(site.git_dir, provider),
    )
    implied = [*REGISTRIES, *settings.mirrors, *provider]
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
        unremarked=list(TELEMETRY) if route else [],
        learnt=str(learnt.path(home, site)),
    )._asdict()


def services(names: Iterable[str]) -> Iterator[tuple[str, Host]]:
    """The loopback URLs in these variables. A proxy's would be a way round the list."""
    for name in names:
        if not name.lower().endswith("_proxy"):
            found = hostnames.in_urls(os.environ.get(name, ""))
            yield from ((name, host) for host in found if host.is_loopback)


def _ports(hosts: Iterable[Host]) -> Iterator[int]:
    return (host.port for host in hosts if host.is_loopback and host.port)
