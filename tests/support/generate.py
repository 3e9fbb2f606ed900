"""Writes the files that are made from the source: `python -m tests.support.generate`."""

import json
from pathlib import Path

import agentflowctl
from agentflowd.core.model import Reason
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
DATA = Path(agentflowctl.__file__).with_name("data")
TEXTS = {DATA / name: json.dumps(content, indent=2) + "\n" for name, content in FRESH.items()}


def row(reason):
    places = {"id": "ID", "task": "TASK", "root": "ROOT", "plan": "PLAN", "enough": "N"}
    places |= {"subject": "NAME", "needs": "…"}
    offers = ", ".join(f"`{str(offer).format_map(places)}`" for offer in reason.offers)
    return f"| `{reason}` | {reason.wording} | {offers} |\n"


TEXTS[DATA.parents[1] / "docs/requests.md"] = """\
# Requests

A request is one question for you. `agentflowctl requests` shows each with its details, and with
those of these commands that fit it, ready to copy. A request about a task parks that task and its
dependants. The root halts only when nothing else can move.

| Reason | Means | Commands |
|---|---|---|
""" + "".join(map(row, Reason))

if __name__ == "__main__":
    for path, text in TEXTS.items():
        path.write_text(text)
