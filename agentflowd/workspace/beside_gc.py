"""Outlives an owner's `git gc --prune=now`. Everything here blocks.

That deletes whatever no ref held when it looked, also objects that are written a moment later. A
commit that is lost before it has a ref can be made again. A ref to a lost commit would break the
repository, so while a gc is about, a commit gets its ref as `git fetch` gives one: from a pack
that is marked to be kept until the ref is there.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from agentflowd import durable
from agentflowd.ports import Pruned
from agentflowd.workspace.command import GitCommand

_SECONDS_ON_GUARD = 60  # One gc may be followed by another.
_LONGEST_GC = 12 * 3600  # After which git itself takes `gc.pid` for a leftover.


def last_gc(git: GitCommand) -> float:
    """When a gc or a repack was last at work. Each rewrites a file in `objects/info`."""
    top, now = Path(git.git_dir), time.time()
    with suppress(OSError, ValueError, IndexError, OverflowError):
        if now - (top / "gc.pid").stat().st_mtime < _LONGEST_GC:
            with suppress(PermissionError):
                os.kill(int((top / "gc.pid").read_text().split()[0]), 0)
            return now
    with suppress(OSError):
        return (top / "objects/info").stat().st_mtime
    return 0


@contextmanager
def quarantined(git: GitCommand) -> Iterator[GitCommand]:
    """For writing that takes long. While a gc is about, only what gets a ref is kept."""
    if not _is_about(git):
        yield git
        return
    with tempfile.TemporaryDirectory(prefix="agentflow-", dir=git.git_dir) as folder:
        for name in ("info", "pack"):
            Path(folder, name).mkdir()
        Path(folder, "info/alternates").write_text("../objects\n")
        yield replace(git, quarantine=folder)


@contextmanager
def sheltered(git: GitCommand, commit: str) -> Iterator[None]:
    """Put a ref or a HEAD on the commit inside this. It costs nothing until a gc has run."""
    unheld = _unheld(git, commit) if git.quarantine or last_gc(git) > git.settings.opened else b""
    if not (unheld and (git.quarantine or _is_about(git))):
        yield
        return
    packs = Path(git.git_dir, "objects/pack")
    with tempfile.TemporaryDirectory(prefix="agentflow-", dir=git.git_dir) as folder:
        made = "pack-" + git("pack-objects", "-q", f"{folder}/pack", stdin=unheld).line
        # Under git's name it may be here already, and a gc have chosen that one to delete.
        name = f"pack-{os.urandom(20).hex()}"
        mark = packs / f"{name}.keep"
        mark.write_text("agentflowd\n")
        try:
            for suffix in (".pack", ".idx"):
                Path(folder, made + suffix).rename(packs / (name + suffix))
            durable.sync_path(packs)
            yield
        finally:
            mark.unlink(missing_ok=True)


def _is_about(git: GitCommand) -> bool:
    return last_gc(git) > max(git.settings.opened, time.time() - _SECONDS_ON_GUARD)


def _unheld(git: GitCommand, commit: str) -> bytes:
    """The commit's objects that no ref leads to."""
    options = ("--objects", "--no-object-names", "--ignore-missing")
    listed = git("rev-list", *options, commit, "--not", "--glob=refs/*", "--", ok=(0, 1, 128))
    if listed.status:
        raise Pruned(commit)
    return listed.stdout
