"""The hosts of the public package registries, and of the agents' providers."""

from collections.abc import Mapping

from agentflowd.core.common.hostnames import Host, in_urls
from agentflowd.core.model import Route
from agentflowd.providers import AGENTS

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
