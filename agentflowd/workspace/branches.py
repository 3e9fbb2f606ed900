"""Moves branches without surprising anyone who has one checked out. Everything here blocks."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentflowd import durable
from agentflowd.core.common import Refusal, some
from agentflowd.workspace import files, objects
from agentflowd.workspace.command import GitCommand, fields, text
from agentflowd.workspace.discovery import discover

POOLED = "agentflow-"  # Starts the names under which git knows our own worktrees.
_MAIN_HEAD = "main-worktree/HEAD"
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


def contains(git: GitCommand, commit: str, ancestor: str) -> bool:
    return git("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1)).status == 0


def move(git: GitCommand, ref: str, new: str, old: str | None) -> None:
    _refuse_if_checked_out(git, ref)
    try:
        objects.write_ref(git, ref, new, old or "")
    except Refusal:
        # After a crash the same move is asked for again.
        if objects.resolve(git, ref) != new:
            raise


def delete(git: GitCommand, refs: Mapping[str, str]) -> None:
    """Refuses if one is no longer at that commit."""
    for ref in refs:
        _refuse_if_checked_out(git, ref)
    orders = "".join(f"delete {ref} {commit}\n" for ref, commit in refs.items())
    git("update-ref", "--no-deref", "--stdin", stdin=orders.encode())


def named(git: GitCommand, branch: str) -> str | None:
    """The branch's ref, also after `git branch -m`, which takes the reflog along."""
    ref = f"refs/heads/{branch}"
    if not git("show-ref", "--verify", "-q", "--", ref, ok=(0, 1, 128)).status:
        return ref
    search = ("-g", "--branches", "-F", f"--grep-reflog=renamed {ref} to ", "--format=%gD")
    renamings = git("log", "--no-show-signature", *search, "--date=unix").line.split("\n")
    latest = max(filter(None, renamings), key=lambda line: line.rpartition("@")[2], default=None)
    name = latest and latest.rpartition("@")[0]
    return name and f"refs/heads/{name.removeprefix('refs/heads/')}"


def current(git: GitCommand, top: str) -> str | None:
    """The checkout's branch, or else its detached HEAD by the name that every worktree knows."""
    found = discover(top)
    if not found or found.common != git.git_dir:
        return None
    if ref := replace(git, git_dir=found.own)("symbolic-ref", "-q", "HEAD", ok=(0, 1)).line:
        return ref
    return _MAIN_HEAD if found.own == found.common else f"worktrees/{Path(found.own).name}/HEAD"


def detached(git: GitCommand) -> dict[str, str]:
    linked = (f for f in Path(git.git_dir).glob("worktrees/*") if not _is_pooled(f))
    heads = {_MAIN_HEAD: Path(git.git_dir)} | {f"worktrees/{f.name}/HEAD": f for f in linked}
    return {
        name: commit
        for name, folder in heads.items()
        if not _content(folder / "HEAD").startswith("ref: ")
        and (commit := objects.resolve(git, name))
    }


def fast_forward(git: GitCommand, ref: str, new: str, old: str, dry_run: bool = False) -> None:
    name, turns = ref.removeprefix("refs/heads/"), Path(git.git_dir, "agentflow")
    turns.mkdir(exist_ok=True)
    with files.locked(turns / "landing"):
        if objects.resolve(git, ref) != old:
            raise Refusal("target-moved", f"{name} has moved meanwhile: land again.")
        holder = _holder(git, ref)
        checkout = holder and _checkout(git, holder)
        if checkout:
            _try_in(checkout, ref, new, old)
        if dry_run:
            return
        if not checkout:
            objects.write_ref(git, ref, new, old)
            return
        options = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
        plainly = replace(checkout, config={f"branch.{name}.mergeOptions": ""})
        plainly("merge", "-q", *options, new, env={"GIT_REFLOG_ACTION": "agentflowctl land"})


def _holder(git: GitCommand, ref: str) -> Path | None:
    if ref.startswith("refs/"):
        return next(_holders(git, ref), None)
    return Path(git.git_dir) if ref == _MAIN_HEAD else Path(git.git_dir, ref).parent


def _try_in(checkout: GitCommand, ref: str, new: str, old: str) -> None:
    """Refuse as `git merge` would, which changes the files before it finds the branch locked."""
    head = checkout("symbolic-ref", "-q", "HEAD", ok=(0, 1)).line
    under_way = _UNDER_WAY if head else (*_UNDER_WAY, "BISECT_START")
    if head != (ref if ref.startswith("refs/") else "") or any(
        Path(checkout.git_dir, mark).exists() for mark in under_way
    ):
        raise Refusal(
            "branch-busy",
            f"{checkout.work_tree} is being merged, rebased or bisected: finish that first",
        )
    checkout("update-ref", "--stdin", stdin=f"verify HEAD {old}\n".encode())
    with tempfile.TemporaryDirectory(prefix="agentflow-") as folder:
        trial = replace(checkout, index=f"{folder}/index", config={"core.splitIndex": "false"})
        with suppress(FileNotFoundError):
            shutil.copy2(checkout.index, trial.index)
        trial("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))
        tried = trial("read-tree", "-n", "-m", "-u", old, new, ok=(0, 128))
    changes = objects.differences(checkout, old, new)
    # `read-tree` would overwrite an ignored file, where the merge refuses to.
    added = (os.fsdecode(change.new.path) for change in changes if change.status == "A")
    there = [f":(literal){p}" for p in added if os.path.lexists(Path(checkout.work_tree, p))]
    listed = checkout("ls-files", "-z", "--others", "--", *there[:100]).stdout if there else b""
    if tried.status or listed:
        touched = {text(change.new.path) for change in changes}
        mine = [path for path in uncommitted(checkout, untracked=False) if path in touched]
        mine += map(text, fields(listed))
        raise Refusal(
            "uncommitted-changes",
            f"{checkout.work_tree} has uncommitted changes ({some(mine) or tried.stderr.strip()}) "
            "that the work would overwrite: commit or stash them first",
        )


def forget_worktrees(git_dir: str, under: Path) -> None:
    """Remove git's records of our worktrees in that folder, and of those that are gone."""
    for folder in filter(_is_pooled, Path(git_dir).glob("worktrees/*")):
        link = _content(folder / "gitdir")
        if link and (Path(link).is_relative_to(under) or not Path(link).parent.exists()):
            files.remove(folder)
    with suppress(OSError):  # As git does with the last of them.
        Path(git_dir, "worktrees").rmdir()


def uncommitted(checkout: GitCommand, *, untracked: bool) -> list[str]:
    options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
    listed = checkout("status", *options, "-unormal" if untracked else "-uno")
    return [text(entry[3:]) for entry in fields(listed.stdout)]


def _refuse_if_checked_out(git: GitCommand, ref: str) -> None:
    if ref.startswith("refs/heads/") and (holder := next(_holders(git, ref), None)):
        raise Refusal(
            "branch-checked-out",
            f"{ref.removeprefix('refs/heads/')} is checked out in {_top(git, holder)}, and moving "
            "it would change that checkout: run `git switch --detach` there, or "
            "`git worktree prune` if it is gone",
        )


def _holders(git: GitCommand, ref: str) -> Iterator[Path]:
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


def _top(git: GitCommand, folder: Path) -> str:
    if link := _content(folder / "gitdir"):
        return os.path.normpath((folder / link).parent)
    return os.path.normpath(folder / git.settings.read().get("core.worktree", ".."))


def _checkout(git: GitCommand, folder: Path) -> GitCommand:
    top = _top(git, folder)
    if not (found := discover(top)) or found.own != str(folder):
        raise Refusal(
            "checkout-unknown",
            f"The checkout that belongs to {folder} is not at {top}: run `git worktree prune` "
            "if it is gone, or else merge the staging branch there yourself",
        )
    return GitCommand.for_checkout(top)


def _content(file: Path) -> str:
    return os.fsdecode(durable.read(file)).rstrip("\n")
