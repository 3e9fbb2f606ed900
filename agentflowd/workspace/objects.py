"""Reads and writes git's objects and refs. Everything here blocks."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from agentflowd import durable
from agentflowd.core.common import Refusal, globs
from agentflowd.ports import Pruned
from agentflowd.workspace import beside_gc
from agentflowd.workspace.command import WHOLE_TREE, GitCommand, failure, fields, text

GITLINK = "160000"
SYMLINK = "120000"
_SIGNING_TIMEOUT = 60
_AUTHOR = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
_HASH = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_MOST_REMEMBERED = 64
_SMALL_DIFFERENCE = 32

Key = TypeVar("Key")
Fact = TypeVar("Fact")


class TreeEntry(NamedTuple):
    mode: str
    oid: str
    path: bytes


class Difference(NamedTuple):
    status: str
    old_mode: str
    new: TreeEntry


class Commit(NamedTuple):
    tree: str
    parents: list[str]
    message: str


# A hash names the same content for ever and in any repository, so these are never out of date.
# Landing a task asks about the same few commits again and again, and each answer spares a process.
_commits: dict[str, Commit] = {}
_differences: dict[tuple[str, str], list[Difference]] = {}


def _remember(memory: dict[Key, Fact], key: Key, fact: Fact) -> None:
    if len(memory) >= _MOST_REMEMBERED:
        memory.clear()
    memory[key] = fact


def recall(commit: str) -> Commit | None:
    """A commit that was written here lately, without its message."""
    return _commits.get(commit)


def resolve(git: GitCommand, name: str, kind: str = "commit") -> str | None:
    revision = f"{name}^{{{kind}}}"
    return git("rev-parse", "-q", "--verify", "--end-of-options", revision, ok=(0, 1)).line or None


def entries(git: GitCommand, commit: str, *within: str) -> list[TreeEntry]:
    found = []
    for record in fields(git("ls-tree", "-r", "-z", "--full-tree", commit, "--", *within).stdout):
        head, _, path = record.partition(b"\t")
        mode, _, oid = head.decode().split()
        found.append(TreeEntry(mode, oid, path))
    return found


def read(git: GitCommand, commit: str, path: str) -> bytes | None:
    for entry in entries(git, commit, f":(literal){path}"):
        if entry.path == os.fsencode(path) and entry.mode != GITLINK:
            return git("cat-file", "blob", entry.oid).stdout
    return None


def links(git: GitCommand, commit: str) -> dict[str, str]:
    """The commit's symbolic links, with their targets."""
    found = [entry for entry in entries(git, commit) if entry.mode == SYMLINK]
    asked = "".join(f"{entry.oid}\n" for entry in found).encode()
    answers = io.BytesIO(git("cat-file", "--batch=%(objectsize)", stdin=asked).stdout)
    targets = {}
    for entry in found:
        if not (size := answers.readline().strip()).isdigit():
            raise Pruned(commit)
        targets[text(entry.path)] = text(answers.read(int(size) + 1)[:-1])
    return targets


def differences(git: GitCommand, old: str, new: str) -> list[Difference]:
    before, after = recall(old), recall(new)
    trees = (before.tree, after.tree) if before and after else None
    if trees and (known := _differences.get(trees)) is not None:
        return list(known)
    options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
    listed = fields(git("diff-tree", *options, old, new, "--").stdout)
    found = []
    for head, path in zip(listed[::2], listed[1::2], strict=True):
        old_mode, mode, _, oid, status = head[1:].decode().split()
        found.append(Difference(status, old_mode, TreeEntry(mode, oid, path)))
    if trees and len(found) <= _SMALL_DIFFERENCE:
        _remember(_differences, trees, list(found))
    return found


def read_commit(git: GitCommand, commit: str) -> Commit:
    head, _, message = text(git("cat-file", "commit", commit).stdout).partition("\n\n")
    lines = head.split("\n")
    parents = [line.removeprefix("parent ") for line in lines if line.startswith("parent ")]
    return Commit(lines[0].removeprefix("tree "), parents, message)


def write_commit(
    git: GitCommand, commit: Commit, *, may_land: bool, author: Sequence[str] = ()
) -> str:
    """What may land is signed, if the owner signs commits."""
    signed = may_land and git.settings.enabled("commit.gpgsign")
    written = git(
        "commit-tree",
        "-S" if signed else "--no-gpg-sign",
        *(word for parent in dict.fromkeys(commit.parents) for word in ("-p", parent)),
        commit.tree,
        stdin=commit.message.replace("\0", "").rstrip().encode(errors="replace") + b"\n",
        env=identity(git) | dict(zip(_AUTHOR, author, strict=False)),
        timeout=_SIGNING_TIMEOUT if signed else None,
    ).line
    if _HASH.fullmatch(commit.tree):
        _remember(_commits, written, commit._replace(message=""))
    return written


def identity(git: GitCommand) -> dict[str, str]:
    config = git.settings.read()
    stand_in = {"name": "agentflowd", "email": os.environ.get("EMAIL") or "agentflowd@localhost"}
    return {
        f"GIT_{role}_{part}".upper(): value
        for role in ("author", "committer")
        for part, value in stand_in.items()
        if not (config.get(f"{role}.{part}") or config.get(f"user.{part}"))
    }


def write_ref(git: GitCommand, ref: str, new: str, *expected: str) -> None:
    with beside_gc.sheltered(git, new):
        done = git(
            "update-ref", "--no-deref", "-m", "agentflowd", "--", ref, new, *expected, ok=(0, 128)
        )
    if done.status:
        is_whole = resolve(git, new, "tree")
        raise failure("update-ref", done.status, done.stderr) if is_whole else Pruned(new)
    # Git syncs the ref's content but not the rename that publishes it.
    top = Path(git.git_dir)
    for folder in (top / "reftable", *(top / parent for parent in Path(ref).parents[:-1])):
        with suppress(FileNotFoundError, NotADirectoryError):  # A gc may have packed the ref.
            durable.sync_path(folder)


def publish(
    git: GitCommand, ref: str, parents: list[str], layers: Sequence[tuple[str, str]]
) -> str:
    """Put a chain of commits on the ref, unless it has such a chain. Gives the last of them.

    Each layer is a tree and a message.
    """
    above = parents
    for tree, message in layers:
        commit = write_commit(git, Commit(tree, above, message), may_land=False)
        above = [commit]
    with suppress(Refusal):  # The ref is new, unless this is a repeat.
        write_ref(git, ref, commit, "")
        return commit
    earlier = resolve(git, ref)
    if earlier and _holds(git, earlier, parents, [tree for tree, _ in layers]):
        return earlier
    write_ref(git, ref, commit)
    return commit


def _holds(git: GitCommand, commit: str, parents: list[str], trees: list[str]) -> bool:
    tree, above, _ = read_commit(git, commit)
    if tree != trees[-1] or len(trees) == 1:
        return (tree, above) == (trees[-1], parents)
    return len(above) == 1 and _holds(git, above[0], parents, trees[:-1])


@contextmanager
def scratch_index(git: GitCommand, commit: str) -> Iterator[GitCommand]:
    with tempfile.TemporaryDirectory(prefix="agentflow-") as folder:
        scratch = replace(git, index=f"{folder}/index", config=WHOLE_TREE)
        scratch("read-tree", commit)
        yield scratch


def tree_with(git: GitCommand, commit: str, changed: Iterable[TreeEntry]) -> str:
    """The commit's tree with these entries put in. Mode 0 takes one out."""
    lines = (b"%s %s\t%s\0" % (mode.encode(), oid.encode(), path) for mode, oid, path in changed)
    with scratch_index(git, commit) as scratch:
        scratch("update-index", "-z", "--index-info", stdin=b"".join(lines))
        return scratch("write-tree").line


def restore(git: GitCommand, commit: str, source: str, paths: Sequence[str]) -> str:
    """`commit` again, with these paths, folders or globs as they are in `source`."""
    exact = set(paths)
    taken = [
        change.new
        for change in differences(git, commit, source)
        if (path := text(change.new.path)) in exact or globs.covers(paths, path)
    ]
    if not taken:
        return commit
    again = read_commit(git, commit)._replace(tree=tree_with(git, commit, taken))
    return write_commit(git, again, may_land=True)
