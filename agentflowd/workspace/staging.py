"""Turns the files that a worker left into a tree. Everything here blocks.

It stages in a copy of the index, so that the real one always says what was checked out.
"""

import os
import shutil
import stat
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentflowd.core.base import Refusal
from agentflowd.workspace import files
from agentflowd.workspace.command import Git, fields
from agentflowd.workspace.fittings import Fittings, is_bytecode, signature

DRAFT_INDEX = "draft-index"


def snapshot(git: Git, fittings: Fittings) -> str:
    draft = _empty_draft(git)
    try:
        # With its time, by which git knows which entries are too recent to trust.
        shutil.copy2(git.index, draft.index)
        return _stage(draft, fittings)
    except (Refusal, FileNotFoundError, PermissionError):
        _clear_obstacles(Path(git.work_tree), fittings)
        _empty_draft(git)("read-tree", "HEAD")
        return _stage(draft, fittings)


def submodule_edits(git: Git, fittings: Fittings) -> str | None:
    """A tree of just the files that were written inside submodules, which no snapshot holds."""
    if not fittings.submodules:
        return None
    draft = _empty_draft(git)
    inside = (f":(literal){path}" for path in fittings.submodules)
    listed = fields(draft("ls-files", "-z", "--others", "--exclude-standard", "--", *inside).stdout)
    edited = [
        raw
        for raw in listed
        if not (path := os.fsdecode(raw)).endswith("/")
        and not is_bytecode(path)
        and fittings.made.get(path) != signature(Path(git.work_tree, path).lstat())
    ]
    return _write_tree(draft, gone=[], present=edited) if edited else None


def _empty_draft(git: Git) -> Git:
    index = Path(git.git_dir, DRAFT_INDEX)
    index.unlink(missing_ok=True)
    return replace(git, index=str(index))


def _stage(git: Git, fittings: Fittings) -> str:
    # With "dirty", git starts no process in a submodule, where a worker could configure it.
    options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
    status = git("status", *options)
    if "Permission denied" in status.stderr:
        raise Refusal("unreadable-work", f"Could not read {git.work_tree}: {status.stderr}")
    gone, present = [], []
    for entry in fields(status.stdout):
        state, raw = entry[1:2], entry[3:]
        path = os.fsdecode(raw).removesuffix("/")
        if state == b"D":
            gone.append(raw)
        elif state != b" " and (state != b"?" or not fittings.covers(path)):
            if stat.S_ISDIR(Path(git.work_tree, path).lstat().st_mode):
                raise Refusal("nested-repository", f"{git.work_tree}/{path} is a repository")
            present.append(raw)
    return _write_tree(git, gone, present)


def _write_tree(git: Git, gone: Sequence[bytes], present: Sequence[bytes]) -> str:
    for option, paths in (("--force-remove", gone), ("--add", present)):
        if paths:
            git("update-index", option, "--replace", "-z", "--stdin", stdin=b"\0".join(paths))
    return git("write-tree").line


def _clear_obstacles(top: Path, fittings: Fittings) -> None:
    """Deal with what git cannot commit: a nested `.git`, a FIFO, a mode that bars reading."""

    def visit(path: str, status: os.stat_result) -> bool:
        mode = status.st_mode
        if path == ".git" or fittings.made.get(path) == signature(status):
            return True
        storable = stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)
        if path.endswith("/.git") or not storable:
            files.remove(top / path)
            return False
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            (top / path).chmod(mode | stat.S_IRUSR)
        return True

    files.walk(top, visit)
