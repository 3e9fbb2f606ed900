"""Moves branches without surprising anyone who has one checked out. Everything here blocks."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentflowd.core.base import Refusal
from agentflowd.workspace import objects
from agentflowd.workspace.command import Git, fields, text
from agentflowd.workspace.discovery import discover

POOLED = "agentflow-"  # Starts the names under which git knows our own worktrees.


def contains(git: Git, commit: str, ancestor: str) -> bool:
    return git("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1)).status == 0


def move(git: Git, ref: str, new: str, old: str | None) -> None:
    _refuse_if_checked_out(git, ref)
    try:
        objects.write_ref(git, ref, new, old or "")
    except Refusal:
        # After a crash the same move is asked for again.
        if objects.resolve(git, ref) != new:
            raise


def delete(git: Git, refs: Mapping[str, str]) -> None:
    for ref in refs:
        _refuse_if_checked_out(git, ref)
    orders = "".join(f"delete {ref} {commit}\n" for ref, commit in refs.items())
    git("update-ref", "--no-deref", "--stdin", stdin=orders.encode())


def fast_forward(git: Git, branch: str, commit: str) -> None:
    name = branch.removeprefix("refs/heads/")
    ref = f"refs/heads/{name}"
    old = objects.resolve(git, ref)
    if old is None:
        raise Refusal("no-branch", f"The branch {name} is gone: create it again")
    if contains(git, old, commit):
        return
    if not contains(git, commit, old):
        raise Refusal(
            "not-fast-forward", f"{name} has commits that the work lacks: run `agentflowctl sync`"
        )
    holder = next(_holders(git, ref), None)
    if holder is None:
        objects.write_ref(git, ref, commit, old)
        return
    checkout = _checkout(git, holder)
    if checkout("symbolic-ref", "-q", "HEAD", ok=(0, 1)).line != ref:
        raise Refusal("branch-busy", f"{name} is being rebased or bisected: finish that first")
    if changed := uncommitted(checkout, untracked=False):
        raise Refusal(
            "uncommitted-changes",
            f"{checkout.work_tree} has uncommitted changes ({', '.join(changed[:5])}): "
            "commit or stash them first",
        )
    # Git itself refuses to overwrite a file that it does not track.
    options = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
    replace(checkout, config={f"branch.{name}.mergeOptions": ""})("merge", "-q", *options, commit)


def uncommitted(checkout: Git, *, untracked: bool) -> list[str]:
    options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
    listed = checkout("status", *options, "-unormal" if untracked else "-uno")
    return [text(entry[3:]) for entry in fields(listed.stdout)]


def _refuse_if_checked_out(git: Git, ref: str) -> None:
    if ref.startswith("refs/heads/") and (holder := next(_holders(git, ref), None)):
        raise Refusal(
            "branch-checked-out",
            f"{ref.removeprefix('refs/heads/')} is checked out in {_top(git, holder)}, and moving "
            "it would change that checkout: run `git switch --detach` there, or "
            "`git worktree prune` if it is gone",
        )


def _holders(git: Git, ref: str) -> Iterator[Path]:
    """The git directory of each checkout that is on the branch, or will return to it."""
    common = Path(git.git_dir)
    main = [] if git.settings.enabled("core.bare") else [common]
    linked = common.glob("worktrees/*")
    for folder in (*main, *(folder for folder in linked if not _is_pooled(folder))):
        head = _content(folder / "HEAD").removeprefix("ref: ")
        if (common / "reftable").is_dir():
            ask = replace(git, git_dir=str(folder))
            head = ask("symbolic-ref", "-q", "HEAD", ok=(0, 1, 128)).line
        rebased = (_content(folder / f"rebase-{kind}/head-name") for kind in ("merge", "apply"))
        if ref in (head, *rebased, f"refs/heads/{_content(folder / 'BISECT_START')}"):
            yield folder


def _is_pooled(folder: Path) -> bool:
    return re.fullmatch(f"{POOLED}[0-9a-f]{{12}}", folder.name) is not None


def _top(git: Git, folder: Path) -> str:
    if link := _content(folder / "gitdir"):
        return os.path.normpath((folder / link).parent)
    return os.path.normpath(folder / git.settings.read().get("core.worktree", ".."))


def _checkout(git: Git, folder: Path) -> Git:
    top = _top(git, folder)
    if not (found := discover(top)) or found.own != str(folder):
        raise Refusal(
            "checkout-unknown",
            f"The checkout that belongs to {folder} is not at {top}: run `git worktree prune` "
            "if it is gone, or else merge the staging branch there yourself",
        )
    return Git.for_checkout(top)


def _content(file: Path) -> str:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.fsdecode(file.read_bytes()).rstrip("\n")
    return ""
