"""The agents' command-line programs: a command line in, typed observations out.

Each file here that defines `AGENT` is an agent, and holds all that is particular to it.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Literal

from agentflowd.providers.agent import Agent
from agentflowd.providers.base import Provider
from agentflowd.providers.command import Command

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
AGENTS: dict[str, Agent] = {m.AGENT.name: m.AGENT for m in _MODULES if hasattr(m, "AGENT")}
RULES = {name: agent.rules for name, agent in AGENTS.items()}
NAMES = (*AGENTS, "command")

if TYPE_CHECKING:
    KnownProvider = str
else:
    KnownProvider = Literal[NAMES]


def provider(name: str) -> Provider:
    return Command() if name == "command" else AGENTS[name]
