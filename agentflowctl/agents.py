"""A first route for each agent, for the policies that the client writes."""

import json
import os
import shutil

from agentflowctl.checkout import toml_pairs

MODELS = {"claude": "claude-sonnet-5", "codex": "gpt-6-sol", "copilot": "gpt-5.4"}

# How each CLI is given a key or another server, in place of a login.
_VARIABLES = {
    "claude": (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ),
    "codex": ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN"),
    "copilot": (
        "COPILOT_GITHUB_TOKEN",
        "COPILOT_OFFLINE",
        "COPILOT_PROVIDER_API_KEY",
        "COPILOT_PROVIDER_BASE_URL",
        "COPILOT_PROVIDER_BEARER_TOKEN",
        "COPILOT_PROVIDER_TYPE",
        "COPILOT_PROVIDER_WIRE_API",
    ),
}


def installed() -> list[str]:
    """The agents on PATH. One that this shell has a key for comes first: it needs no login."""
    found = filter(shutil.which, MODELS)
    return sorted(found, key=lambda name: not any(map(os.environ.get, _VARIABLES[name])))


def route(provider: str, model: str | None = None, effort: str = "medium") -> str:
    """The keys of a route, in TOML. It names those of the CLI's variables that are set here."""
    keys = {
        "provider": provider,
        "model": model or MODELS[provider],
        "effort": effort,
        "env": [name for name in _VARIABLES[provider] if os.environ.get(name)],
    }
    # Codex takes its server only as an option. A login's token is never sent to another one.
    server = os.environ.get("OPENAI_BASE_URL")
    if provider == "codex" and server and os.environ.get("CODEX_API_KEY"):
        keys["args"] = ["-c", f"openai_base_url={json.dumps(server)}"]
    return toml_pairs(keys)
