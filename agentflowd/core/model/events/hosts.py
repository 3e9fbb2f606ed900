"""Events of the network: the hosts that the owner's code needs, and those that were denied."""

from agentflowd.core.model.events import Event
from agentflowd.core.model.state import Root


class HostsLearnt(Event):
    hosts: tuple[str, ...]

    def apply(self, root: Root, at: float) -> None:
        root.hosts += self.hosts


class HostsSought(Event):
    """A revision's `setup` and `verify` have run on its approved commit."""

    def apply(self, root: Root, at: float) -> None:
        root.seeks_hosts = False


class HostsDenied(Event):
    hosts: tuple[str, ...]
    task: str | None = None  # None: to a check.

    def apply(self, root: Root, at: float) -> None:
        root.denied_hosts |= dict.fromkeys(self.hosts, self.task)
