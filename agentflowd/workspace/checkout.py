"""Finds the repository that a folder belongs to, and says what would keep work from running."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentflowd.core.common import Refusal, Value
from agentflowd.ports import Unavailable
from agentflowd.workspace import branches, lfs, objects, submodules
from agentflowd.workspace.command import GitCommand, environment, fields, spawn, text, threaded
from agentflowd.workspace.discovery import discover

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
    found = discover(folder)
    return found.common if found else None


@threaded
def inspect(folder: str) -> Checkout:
    git = GitCommand.for_checkout(folder)
    # Naming the git directory skips git's check that the repository is this user's to trust.
    argv = ["git", "rev-parse", "--show-toplevel", "--git-common-dir"]
    answer = spawn(argv, cwd=git.work_tree, env=environment())
    if answer.status:
        raise Refusal("not-a-repository", f"Git cannot use this checkout: {answer.stderr.strip()}")
    named = os.fsdecode(answer.stdout).removesuffix("\n").rpartition("\n")[2]
    common = os.path.realpath(os.path.join(git.work_tree, named))
    for path in (git.work_tree, common):
        if (shown := text(os.fsencode(path))) != path:
            raise Refusal("path-not-utf8", f"The name of {shown} is not UTF-8: rename the folder")
    head = git("rev-parse", "-q", "--verify", "HEAD^{commit}", ok=(0, 1)).line
    if not head:
        raise Refusal("no-commit", f"{git.work_tree} has no commit to start from: run `git commit`")
    branch = git("symbolic-ref", "-q", "HEAD", ok=(0, 1)).line.removeprefix("refs/heads/")
    repository = GitCommand.for_objects(common)
    blockers = tuple(_outdated(git)) or (
        *_filters(git, head),
        *_signing(repository, head),
        *_submodules(repository, head),
    )
    return Checkout(
        git_dir=common,
        top=git.work_tree,
        head=head,
        branch=branch or None,
        dirty=not blockers and bool(branches.uncommitted(git, untracked=True)),
        blockers=blockers,
        notes=tuple(_notes(git, common)),
    )


def _outdated(git: GitCommand) -> Iterator[str]:
    version = git("version").line
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        yield f"{version} is too old: install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later"


def _filters(git: GitCommand, head: str) -> Iterator[str]:
    with objects.scratch_index(git, head) as scratch:
        paths = scratch("ls-files", "-z").stdout
        listed = fields(
            scratch("check-attr", "-z", "--cached", "--stdin", "filter", stdin=paths).stdout
        )
    config = git.settings.read()
    for name, path in dict(zip(map(text, listed[2::3]), listed[::3], strict=True)).items():
        smudge = config.get(f"filter.{name}.process") or config.get(f"filter.{name}.smudge")
        if name == "lfs":
            yield from lfs.blockers(git, head)
        elif smudge and smudge != "cat":
            yield (
                f"{text(path)} needs the git filter {name!r}, and filters are never run, since "
                "they would run a worker's files unconfined: work in a clone without that filter"
            )


def _signing(git: GitCommand, head: str) -> Iterator[str]:
    if not git.settings.enabled("commit.gpgsign"):
        return
    try:
        objects.write_commit(git, objects.Commit(f"{head}^{{tree}}", [], "Trial"), may_land=True)
    except (Refusal, Unavailable) as error:
        yield (
            f"commit.gpgsign is on, but the daemon cannot sign ({error}): give it a key that "
            "needs no prompt, or run `git config commit.gpgsign false` in this repository"
        )


def _submodules(git: GitCommand, head: str) -> Iterator[str]:
    try:
        list(submodules.find(git, head))
    except Refusal as refusal:
        yield refusal.message


def _notes(git: GitCommand, common: str) -> Iterator[str]:
    config = git.settings.read()
    hooks = Path(git.work_tree, os.path.expanduser(config.get("core.hookspath", f"{common}/hooks")))
    if active := [name for name in _COMMIT_HOOKS if os.access(hooks / name, os.X_OK)]:
        yield f"Git hooks are not run ({', '.join(active)}): put what they check in `verify`"
    if not config.get("user.email") and not config.get("author.email"):
        yield "Git has no identity here, so commits are made as agentflowd"
