"""Writes the client's schemas and agents again: `python -m tests.support.publish_schemas`."""

import json
from pathlib import Path

import agentflowctl
from agentflowd.core.plans import schemas
from agentflowd.providers import AGENTS, NAMES

FRESH = {f"schemas/{kind}.json": schemas.schema(kind, NAMES) for kind in schemas.MODELS}
FRESH["agents.json"] = {
    name: {
        "model": agent.rules.model,
        "env": agent.first_env,
        "args": agent.first_args,
        "adapters": () if agent.finds_shared_skills else agent.skills,
    }
    for name, agent in AGENTS.items()
}
TEXTS = {name: json.dumps(content, indent=2) + "\n" for name, content in FRESH.items()}

if __name__ == "__main__":
    for name, text in TEXTS.items():
        Path(agentflowctl.__file__).with_name("data").joinpath(name).write_text(text)
