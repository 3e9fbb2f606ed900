"""The agents' command-line programs: a command line in, typed observations out."""

from agentflowd.core.fields import ProviderName
from agentflowd.providers.base import Provider
from agentflowd.providers.command import Command

_PROVIDERS: dict[ProviderName, Provider] = {"command": Command()}


def provider(name: ProviderName) -> Provider:
    return _PROVIDERS[name]
