"""Finds the repository that a folder belongs to, and says what would keep work from running."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agentflowd.core.base import Refusal, Value
from agentflowd.ports import Unavailable
from agentflowd.workspace import branches, objects, submodules
from agentflowd.workspace.command import Git, environment, fields, spawn, text, threaded

OLDEST_GIT = (2, 38)  # The first that merges without a worktree.
_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "pre-push")


class Checkout(Value):
    git_dir: str  # The common directory, which all of a repository's worktrees share.
    top: str
    head: str
    branch: str | None
    dirty: bool
    blockers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # What works, but not as the owner might assume.


async def locate(folder: str) -> str | None:
    """The repository's common directory. A few `stat` calls cost less than a thread would."""
    found = _discover(folder)
    return found[2] if found else None


def _discover(folder: str) -> tuple[str, str, str] | None:
    """The top of the checkout, its own git directory, and the common one."""
    try:
        top = os.path.realpath(folder, strict=True)
        while not (own := _git_dir_at(top)):
            if top == (top := os.path.dirname(top)):
                return None
        pointer = f"{own}/commondir"
        return top, own, _follow(own, pointer) if os.path.isfile(pointer) else own
    except (OSError, ValueError):
        return None


def _git_dir_at(top: str) -> str | None:
    mark = os.path.join(top, ".git")
    if os.path.isfile(mark):
        return _follow(top, mark)
    return os.path.realpath(mark) if os.path.isfile(f"{mark}/HEAD") else None


def _follow(start: str, pointer: str) -> str:
    with open(pointer, "rb") as file:
        target = os.fsdecode(file.read(8192)).removeprefix("gitdir: ").rstrip("\r\n")
    return os.path.realpath(os.path.join(start, target), strict=True)


@threaded
def inspect(folder: str) -> Checkout:
    found = _discover(folder)
    if not found:
        raise Refusal(
            "not-a-repository",
            f"{text(os.fsencode(folder))} is not in the checkout of a git repository: "
            "run `git init` and commit, or name a checkout with --root",
        )
    top, own, common = found
    for path in found:
        if (shown := text(os.fsencode(path))) != path:
            raise Refusal("path-not-utf8", f"The name of {shown} is not UTF-8: rename the folder")
    repository = Git.for_objects(common)
    git = replace(repository, git_dir=own, work_tree=top, index=f"{own}/index")
    # Naming the git directory skips git's check that the repository is this user's to trust.
    trusted = spawn(["git", "rev-parse", "--git-dir"], cwd=top, env=environment(), input=b"")
    if trusted.status:
        raise Refusal("not-a-repository", f"Git cannot use {top}: {trusted.stderr.strip()}")
    head = objects.resolve(git, "HEAD")
    if not head:
        raise Refusal("no-commit", f"{top} has no commit to start from: make one with `git commit`")
    outdated = tuple(_outdated(git))
    branch = git("symbolic-ref", "-q", "HEAD", ok=(0, 1)).line.removeprefix("refs/heads/")
    blockers = outdated or (
        *_filters(git, head),
        *_signing(repository, head),
        *_submodules(repository, head),
    )
    return Checkout(
        git_dir=common,
        top=top,
        head=head,
        branch=branch or None,
        dirty=not blockers and bool(branches.uncommitted(git, untracked=True)),
        blockers=blockers,
        notes=tuple(_notes(git, common)),
    )


def _outdated(git: Git) -> Iterator[str]:
    version = git("version").line
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        yield f"{version} is too old: install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later"


def _filters(git: Git, head: str) -> Iterator[str]:
    with objects.scratch_index(git, head) as scratch:
        paths = scratch("ls-files", "-z").stdout
        listed = fields(
            scratch("check-attr", "-z", "--cached", "--stdin", "filter", stdin=paths).stdout
        )
    config = git.settings.read()
    for name, path in dict(zip(map(text, listed[2::3]), listed[::3], strict=True)).items():
        smudge = config.get(f"filter.{name}.process") or config.get(f"filter.{name}.smudge")
        if name == "lfs":
            yield from _lfs(git, head, installed=bool(smudge))
        elif smudge and smudge != "cat":
            yield (
                f"{text(path)} needs the git filter {name!r}, and filters are never run, since "
                "they would run a worker's files unconfined: work in a clone without that filter"
            )


def _lfs(git: Git, head: str, *, installed: bool) -> Iterator[str]:
    if not installed or not shutil.which("git-lfs"):
        yield "The repository uses Git LFS: install it, then run `git lfs install && git lfs pull`"
        return
    report = git("lfs", "ls-files", "--debug", head).line
    absent = re.findall(r"^filepath: (.*)\n(?:.*\n){2}download: false$", report, re.MULTILINE)
    if absent:
        yield f"Git LFS has not downloaded {absent[0]}: run `git lfs fetch -I '' -X ''`"


def _signing(git: Git, head: str) -> Iterator[str]:
    if not git.settings.enabled("commit.gpgsign"):
        return
    try:
        objects.write_commit(git, objects.Commit(f"{head}^{{tree}}", [], "Trial"), may_land=True)
    except (Refusal, Unavailable) as error:
        yield (
            f"commit.gpgsign is on, but the daemon cannot sign ({error}): give it a key that "
            "needs no prompt, or run `git config commit.gpgsign false` in this repository"
        )


def _submodules(git: Git, head: str) -> Iterator[str]:
    try:
        list(submodules.find(git, head))
    except Refusal as refusal:
        yield refusal.message


def _notes(git: Git, common: str) -> Iterator[str]:
    config = git.settings.read()
    hooks = Path(git.work_tree, os.path.expanduser(config.get("core.hookspath", f"{common}/hooks")))
    if active := [name for name in _COMMIT_HOOKS if os.access(hooks / name, os.X_OK)]:
        yield f"Git hooks are not run ({', '.join(active)}): put what they check in `verify`"
    if not config.get("user.email") and not config.get("author.email"):
        yield "Git has no identity here, so commits are made as agentflowd"
