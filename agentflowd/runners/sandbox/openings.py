"""The paths that the policy opens, and those that not even it may."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.runners.sandbox.access import Level, within


class Opening(NamedTuple):
    key: str
    level: Level
    written: str  # Absolute, but with its links and its `..`.
    path: str


def openings(site: Site) -> Iterator[Opening]:
    sandbox = site.policy.sandbox
    listed: list[tuple[str, Level, tuple[str, ...]]] = [
        ("readable", "read", sandbox.readable),
        ("sockets", "connect", sandbox.sockets),
        ("writable", "write", sandbox.writable),
    ]
    for key, level, paths in listed:
        for path in paths:
            written = os.path.join(site.checkout, os.path.expanduser(path))
            yield Opening(key, level, written, os.path.realpath(written))


def is_ours(home: Home, path: str) -> bool:
    top = str(home.path)
    return path.startswith(top) and any(
        within(path, f"{top}/{name}") for name in ("state", "run", "work")
    )


def is_sealed(home: Home, site: Site, level: Level, path: str) -> bool:
    return is_ours(home, path) or (
        level == "write" and within(path, os.path.realpath(site.git_dir))
    )
