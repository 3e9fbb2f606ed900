"""Shows the repository to a run, read-only, and without a credential in its configuration."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentflowd import durable
from agentflowd.core.common.text import SECRET
from agentflowd.ports import Site
from agentflowd.runners.sandbox.access import Access
from agentflowd.runners.sandbox.openings import openings
from agentflowd.workspace.command import GitCommand, fields

MOVED = "/run/agentflow/git"  # Where the worktree takes the checkout's place, and so hides it.

_CREDENTIAL = re.compile(
    rf"https?://[^/@\s:]*:[^/@\s]+@|(?i:extraheader\W+authorization:)|{SECRET.pattern}"
)
_PARTS = ("HEAD", "objects", "refs", "packed-refs", "reftable", "worktrees", "info", "shallow")


def show(access: Access, site: Site) -> None:
    access.grant("read", site.git_dir, *_alternates(site))
    # Git stops at an included file that it may not read.
    for path in re.findall(r"^\s*path\s*=\s*(\S+)", _config(site), re.MULTILINE):
        access.grant("read", Path(site.git_dir, os.path.expanduser(path)))


def move(access: Access, site: Site, copy: Path) -> None:
    """`copy` is a place for the configuration, should it hold a credential."""
    access.grant("read", *_alternates(site))
    config = _config(site)
    if not _CREDENTIAL.search(config) or f"{site.git_dir}/config" in _opened(site):
        access.place("read", site.git_dir, MOVED)
        return
    lines = re.sub(r"://[^/@\s]+@", "://", config).splitlines(keepends=True)
    copy.write_bytes(os.fsencode("".join(line for line in lines if not _CREDENTIAL.search(line))))
    # A mount over the file itself would end when git next rewrites it.
    access.place("read", copy, f"{MOVED}/config")
    for part in _PARTS:
        access.place("read", f"{site.git_dir}/{part}", f"{MOVED}/{part}")


def pointer(worktree: Path) -> bytes:
    """What the worktree's `.git` must hold once the repository has moved."""
    name = (worktree / ".git").read_bytes().strip().rpartition(b"/")[2]
    return f"gitdir: {MOVED}/worktrees/".encode() + name + b"\n"


def faults(site: Site, *, moves: bool) -> Iterator[str]:
    """One for each file of git's that holds a credential, and that a run could read."""
    listing = ("config", "--list", "--show-scope", "--show-origin", "-z")
    listed = list(map(os.fsdecode, fields(GitCommand.for_objects(site.git_dir)(*listing).stdout)))
    holders = {
        os.path.realpath(origin.removeprefix("file:"))
        for scope, origin, entry in zip(listed[::3], listed[1::3], listed[2::3], strict=True)
        if (scope == "system" or (scope == "local" and not moves)) and _CREDENTIAL.search(entry)
    }
    for path in sorted(holders - _opened(site)):
        yield (
            f"{path} holds a password or a token, which workers could read and push with: move it "
            "to a git credential helper, or name that file in `sandbox.readable`."
        )


def _opened(site: Site) -> set[str]:
    return {opening.path for opening in openings(site)}


def _config(site: Site) -> str:
    return os.fsdecode(Path(site.git_dir, "config").read_bytes())


def _alternates(site: Site) -> list[Path]:
    """A clone made with --reference or --shared borrows its objects."""
    objects = Path(site.git_dir, "objects")
    listed = durable.read(objects / "info/alternates").decode()
    return [objects / line for line in listed.splitlines()]
