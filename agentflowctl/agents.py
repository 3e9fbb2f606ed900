"""A first route for each agent, for the policies that the client writes."""

import json
import os

MODELS = {"claude": "claude-sonnet-5", "codex": "gpt-6-sol", "copilot": "gpt-5.4"}

# How each CLI is given a key or another server, in place of a login.
_VARIABLES = {
    "claude": (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ),
    "codex": ("CODEX_API_KEY",),
    "copilot": ("COPILOT_OFFLINE", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL"),
}


def route(provider: str, model: str | None = None) -> str:
    """The keys of a route, in TOML. It names those of the CLI's variables that are set here."""
    keys = {
        "provider": provider,
        "model": model or MODELS[provider],
        "effort": "medium",
        "env": [name for name in _VARIABLES[provider] if os.environ.get(name)],
    }
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value)
