"""Turns the files that a worker left into a tree. Everything here blocks.

It stages in a copy of the index, so that the real one always says what was checked out.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from agentflowd.core.common import Refusal
from agentflowd.workspace import case_renames, files, ignored, objects, submodules
from agentflowd.workspace.command import GitCommand, fields
from agentflowd.workspace.prepared_files import PreparedFiles, is_bytecode

DRAFT_INDEX = "draft-index"
_WORTH_A_PACK = 100  # As for a fetch: fewer objects are written one by one.


class Collected(NamedTuple):
    tree: str
    with_ignored: str | None  # The same with the ignored new files, if any is worth keeping.


def snapshot(git: GitCommand, prepared: PreparedFiles, writes: Collection[str] = ()) -> Collected:
    """A file that `writes` names exactly is taken even if git ignores it."""
    draft = _empty_draft(git)
    try:
        # With its time, by which git knows which entries are too recent to trust.
        shutil.copy2(git.index, draft.index)
        return _stage(draft, prepared, writes)
    except (Refusal, FileNotFoundError, PermissionError):
        _clear_obstacles(Path(git.work_tree), prepared)
        _empty_draft(git)("read-tree", "HEAD")
        return _stage(draft, prepared, writes)


def submodule_edits(
    git: GitCommand, prepared: PreparedFiles, store: GitCommand, commit: str
) -> tuple[str, str] | None:
    """Two trees that differ by what was done inside submodules, which no snapshot holds.

    The first has each deleted file, empty. The second has the files that were written.
    """
    top = Path(git.work_tree)
    # One that is gone altogether is a change like any other.
    inside = [path for path in prepared.submodules if stat.S_ISDIR(_mode(top, path))]
    if not inside:
        return None
    draft, prefixes = _empty_draft(git), tuple(f"{path}/" for path in inside)
    specs = (f":(literal){path}" for path in inside)
    listed = fields(draft("ls-files", "-z", "--others", "--exclude-standard", "--", *specs).stdout)
    written = [
        path
        for path in map(os.fsdecode, listed)
        if not (path.endswith("/") or is_bytecode(path) or path in prepared)
    ]
    touched = [p for p in prepared.made if p.startswith(prefixes) and _is_touched(top, p, prepared)]
    originals = submodules.contents(store, commit) if touched else {}
    deleted = {path for path in touched if path in originals and not _is_file(top, path)}
    written += [path for path in touched if path in originals and path not in deleted]
    if not (written or deleted):
        return None
    staged = objects.entries(git, _write_tree(draft, (), written))
    same = [path for e in staged if originals.get(path := os.fsdecode(e.path)) == (e.mode, e.oid)]
    if len(same) == len(staged) and not deleted:
        return None
    after = _write_tree(draft, same, ())
    empty = git("hash-object", "-w", "--stdin").line
    blanks = (objects.TreeEntry("100644", empty, os.fsencode(path)) for path in deleted)
    return objects.tree_with(store, _empty_draft(git)("write-tree").line, blanks), after


def _empty_draft(git: GitCommand) -> GitCommand:
    index = Path(git.git_dir, DRAFT_INDEX)
    index.unlink(missing_ok=True)
    return replace(git, index=str(index))


def _stage(git: GitCommand, prepared: PreparedFiles, writes: Collection[str]) -> Collected:
    top = Path(git.work_tree)
    gone, present, hidden = set[str](), set[str](), set[str]()
    for state, path in _status(git):
        if state == "D":
            gone.add(path)
        elif state == "!" or (state == "?" and prepared.covers(path)):
            hidden.add(path)
        elif state != " ":
            if stat.S_ISDIR((top / path).lstat().st_mode):
                raise Refusal("nested-repository", f"{top}/{path} is a repository")
            present.add(path)
    old, new = case_renames.respelled(git)
    present = (present - old) | {path for path in new if path not in prepared}
    present |= {path for path in writes if _is_deliverable(top, path, prepared, hidden)}
    tree = _write_tree(git, gone | old, present)
    aside = ignored.worth_keeping(top, hidden, prepared, writes) - present
    whole = _write_tree(git, (), aside) if aside else tree
    return Collected(tree, whole if whole != tree else None)


def _status(git: GitCommand) -> Iterator[tuple[str, str]]:
    # With "dirty", git starts no process in a submodule, where a worker could configure it.
    options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
    status = git("status", *options, "--ignored=matching")
    if "Permission denied" in status.stderr:
        raise Refusal("unreadable-work", f"Could not read {git.work_tree}: {status.stderr}")
    for entry in map(os.fsdecode, fields(status.stdout)):
        yield entry[1], entry[3:].removesuffix("/")


def _is_deliverable(top: Path, path: str, prepared: PreparedFiles, hidden: set[str]) -> bool:
    return (
        not hidden.isdisjoint((path, *map(str, Path(path).parents)))
        and path not in prepared.copied
        and _is_file(top, path)
        and _is_touched(top, path, prepared)
    )


def _is_touched(top: Path, path: str, prepared: PreparedFiles) -> bool:
    with suppress(OSError):
        return not prepared.is_intact(path, (top / path).lstat())
    return True


def _is_file(top: Path, path: str) -> bool:
    return stat.S_IFMT(_mode(top, path)) in (stat.S_IFREG, stat.S_IFLNK)


def _mode(top: Path, path: str) -> int:
    """0 for what is missing, or behind a link."""
    with suppress(OSError):
        return (top / path).lstat().st_mode if files.is_direct(top, path) else 0
    return 0


def _write_tree(git: GitCommand, gone: Collection[str], present: Collection[str]) -> str:
    if len(present) >= _WORTH_A_PACK:
        # Git streams "big" files into one pack, where it would make and sync a file for each.
        git = replace(git, config={**git.config, "core.bigFileThreshold": "1"})
    for option, paths in (("--force-remove", gone), ("--add", present)):
        if paths:
            listed = os.fsencode("\0".join(sorted(paths)))
            git("update-index", option, "--replace", "-z", "--stdin", stdin=listed)
    return git("write-tree").line


def _clear_obstacles(top: Path, prepared: PreparedFiles) -> None:
    """Deal with what git cannot commit: a nested `.git`, a FIFO, a mode that bars reading."""

    def visit(path: str, status: os.stat_result) -> bool:
        mode = status.st_mode
        if path == ".git" or prepared.is_intact(path, status):
            return True
        storable = stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)
        if path.endswith("/.git") or not storable:
            files.remove(top / path)
            return False
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            (top / path).chmod(mode | stat.S_IRUSR)
        return True

    files.walk(top, visit)
