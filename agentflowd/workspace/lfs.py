"""Git LFS, whose files live beside git's objects. Everything here blocks."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from agentflowd import durable
from agentflowd.workspace.command import GitCommand

POINTER = re.compile(rb"version https://git-lfs\S+\noid (sha256:[0-9a-f]{64})\nsize (\d+)\n")


def in_use(git: GitCommand) -> bool:
    return "filter.lfs.clean" in git.settings.read() and _store(git).is_dir()


def blockers(git: GitCommand, head: str) -> Iterator[str]:
    if "filter.lfs.clean" not in git.settings.read() or not shutil.which("git-lfs"):
        yield "The repository uses Git LFS: install it, then run `git lfs install && git lfs pull`"
        return
    report = git("lfs", "ls-files", "--debug", head).line
    if absent := re.search(r"^filepath: (.*)\n(?:.*\n){2}download: false$", report, re.MULTILINE):
        yield f"Git LFS has not downloaded {absent[1]}: run `git lfs fetch -I '' -X ''`"


def sync(git: GitCommand, base: str, tree: str) -> None:
    """Make durable the files that `tree` adds: git-lfs syncs nothing."""
    if not in_use(git):
        return
    options = ("-r", "-U0", "--no-ext-diff", "--no-textconv", "-G^oid sha256:")
    patch = git("diff-tree", *options, base, tree, "--").line
    for oid in re.findall(r"^\+oid sha256:([0-9a-f]{64})$", patch, re.MULTILINE):
        if (stored := _store(git) / oid[:2] / oid[2:4] / oid).exists():
            durable.sync_path(stored)
            durable.sync_path(stored.parent)


def upload(git: GitCommand, remote: str, commit: str, *, timeout: float) -> None:
    """Call before a push. It does the work of LFS's `pre-push` hook, which is never run."""
    if in_use(git):
        git("lfs", "push", remote, commit, timeout=timeout)


def _store(git: GitCommand) -> Path:
    return Path(git.git_dir, git.settings.read().get("lfs.storage", "lfs"), "objects")
