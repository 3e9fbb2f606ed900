"""What a root keeps of its runs' use of the network."""

from collections.abc import Iterable

from agentflowd.core.model import Events, Root
from agentflowd.core.model.events.launches import HostsDenied, HostsLearnt

MOST_DENIED = 100  # Workers choose the names.


def seen(
    root: Root, reached: Iterable[str], denied: Iterable[str], task: str | None = None
) -> Events:
    if new := sorted(set(reached).difference(root.hosts)):
        yield HostsLearnt(hosts=tuple(new))
    room = MOST_DENIED - len(root.denied_hosts)
    if new := sorted(set(denied).difference(root.denied_hosts))[:room]:
        yield HostsDenied(hosts=tuple(new), task=task)
