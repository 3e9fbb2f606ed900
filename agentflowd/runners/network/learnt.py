"""The hosts that the owner's own code has reached on this machine, for one root."""

from collections.abc import Iterable
from pathlib import Path

from agentflowd import durable
from agentflowd.places import Home
from agentflowd.ports import Site


def path(home: Home, site: Site) -> Path:
    return home.root_state(site.key) / "hosts"


def read(home: Home, site: Site) -> tuple[str, ...]:
    """With those that the root has learnt elsewhere."""
    here = durable.read(path(home, site)).decode().split()
    return tuple(dict.fromkeys((*site.hosts, *here)))


def add(home: Home, site: Site, reached: Iterable[str]) -> None:
    """At once, since a `setup` that has passed does not run again to tell a later daemon."""
    if new := sorted(set(reached).difference(read(home, site))):
        home.root_state(site.key).mkdir(parents=True, exist_ok=True)
        with open(path(home, site), "a") as file:
            file.write("".join(f"\n{host}" for host in new))
