"""The hosts of the public package registries, and of the agents' providers."""

from collections.abc import Iterator, Mapping

from agentflowd.core.network import Host, in_urls
from agentflowd.core.policy import Route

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

# The CLIs try these of their own accord, and do without them.
TELEMETRY = (
    *("*.datadoghq.com", "ab.chatgpt.com", "collector.github.com", "default.exp-tas.com"),
    *("copilot-telemetry.githubusercontent.com", "telemetry.*githubcopilot.com"),
)


def of_route(route: Route, env: Mapping[str, str]) -> list[Host]:
    """Its configured server or else its provider's, and where its login is refreshed."""
    named = {name: env[name] for name in route.env if env.get(name)}
    words = [value for name, value in named.items() if not name.lower().endswith("_proxy")]
    if route.provider != "command":  # Whose arguments are code, not settings.
        words += route.args
    configured = [host for word in words for host in in_urls(word)]
    return configured + [Host(name.lower(), 443) for name in _of_provider(route, named)]


def _of_provider(route: Route, named: Mapping[str, str]) -> Iterator[str]:
    match route.provider:
        case "claude":
            yield from _of_claude(named)
        case "codex":
            if not any("base_url" in word and "chatgpt_" not in word for word in route.args):
                yield "api.openai.com"
            if "CODEX_API_KEY" not in named:
                yield from ("chatgpt.com", "auth.openai.com")
        case "copilot" if "COPILOT_PROVIDER_BASE_URL" not in named:
            if host := named.get("COPILOT_GH_HOST") or named.get("GH_HOST"):
                name = host.rpartition("://")[2].rstrip("/")
                yield from (name, f"*.{name}")
            yield from ("*.githubcopilot.com", "api.github.com", "github.com")


def _of_claude(named: Mapping[str, str]) -> Iterator[str]:
    if "CLAUDE_CODE_USE_BEDROCK" in named:
        region = named.get("AWS_REGION") or named.get("AWS_DEFAULT_REGION") or "us-east-1"
        for service in ("bedrock", "bedrock-runtime", "sts", "oidc", "portal.sso"):
            yield f"{service}.{region}.amazonaws.com"
    elif "CLAUDE_CODE_USE_VERTEX" in named:
        for service in ("aiplatform", "*-aiplatform", "aiplatform.*.rep", "oauth2", "sts"):
            yield f"{service}.googleapis.com"
    elif "CLAUDE_CODE_USE_FOUNDRY" in named:
        if resource := named.get("ANTHROPIC_FOUNDRY_RESOURCE"):
            yield f"{resource}.services.ai.azure.com"
        yield "login.microsoftonline.com"
    elif not named.keys() & {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}:
        yield from ("api.anthropic.com", "platform.claude.com", "claude.ai")
    elif "ANTHROPIC_BASE_URL" not in named:
        yield "api.anthropic.com"
