"""The agents, as the daemon's files declare them, and a first route for each."""

import json
import os
import shutil
from typing import Any

from agentflowctl.checkout import DATA, toml_pairs

AGENTS: dict[str, Any] = json.loads((DATA / "agents.json").read_text())
NAMES = ", ".join(AGENTS)


def installed() -> list[str]:
    """The agents on PATH. One that this shell has a key for comes first: it needs no login."""
    found = filter(shutil.which, AGENTS)
    return sorted(found, key=lambda name: not any(map(os.environ.get, AGENTS[name]["env"])))


def route(provider: str, model: str | None = None, effort: str = "medium") -> str:
    """The keys of a route, in TOML. It names those of the CLI's variables that are set here."""
    agent = AGENTS[provider]
    quoted = {name: json.dumps(value) for name, value in os.environ.items() if value}
    args = (word for needs, words in agent["args"] if set(needs) <= set(quoted) for word in words)
    keys = {
        "provider": provider,
        "model": model or agent["model"],
        "effort": effort,
        "env": [name for name in agent["env"] if name in quoted],
        "args": [word.format_map(quoted) for word in args],
    }
    return toml_pairs(keys)
