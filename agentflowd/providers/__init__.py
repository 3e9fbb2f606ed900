"""The agents' command-line programs: a command line in, typed observations out."""

from agentflowd.core.fields import ProviderName
from agentflowd.providers.base import Provider
from agentflowd.providers.claude import Claude
from agentflowd.providers.codex import Codex
from agentflowd.providers.command import Command
from agentflowd.providers.copilot import Copilot

_PROVIDERS: dict[ProviderName, Provider] = {
    "claude": Claude(),
    "codex": Codex(),
    "copilot": Copilot(),
    "command": Command(),
}


def provider(name: ProviderName) -> Provider:
    return _PROVIDERS[name]
