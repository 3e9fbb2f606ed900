"""Merges and replays commits without a worktree. Everything here blocks."""

from collections.abc import Sequence
from dataclasses import replace

from agentflowd.core.staging.commit_messages import Author, Logged
from agentflowd.workspace import beside_gc, objects
from agentflowd.workspace.command import GitCommand, failure, fields, text
from agentflowd.workspace.objects import Commit


def log(
    git: GitCommand, commits: Sequence[str], without: Sequence[str], *options: str
) -> list[Logged]:
    """Oldest first."""
    shape = ("--no-commit-header", "--encoding=UTF-8", "--date=raw")
    parts = "--format=%H%x00%P%x00%an%x00%ae%x00%ad%x00%B%x00"
    asked = "".join(f"{name}\n" for name in (*commits, *(f"^{name}" for name in without)))
    order = ("--reverse", "--topo-order", *options, "--stdin")
    listed = git("rev-list", *shape, parts, *order, stdin=asked.encode(errors="surrogateescape"))
    columns = [iter(map(text, fields(listed.stdout)))] * 6
    return [
        Logged(commit.strip(), parents.partition(" ")[0], Author(name, email, date), message)
        for commit, parents, name, email, date, message in zip(*columns, strict=True)
    ]


def merged(git: GitCommand, ours: str, theirs: str, base: str | None = None) -> list[str]:
    """The tree, and then the paths in conflict. Without `base`, history gives it."""
    known = objects.recall(theirs)
    if known and ours in known.parents and base in (None, ours):
        return [known.tree]
    if base and git("merge-base", "--all", ours, theirs, ok=(0, 1)).line != base:
        # Two children of `base` make it the merge base, which git before 2.40 cannot be told.
        ours, theirs = (
            objects.write_commit(git, Commit(f"{side}^{{tree}}", [base], "Side"), may_land=False)
            for side in (ours, theirs)
        )
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    plainly = replace(git, config={"merge.directoryRenames": "false"})
    result = plainly("merge-tree", *options, ours, theirs, ok=(0, 1))
    if not result.stdout:
        raise failure("merge-tree", result.status, result.stderr)
    return list(filter(None, map(text, fields(result.stdout))))


def replay(
    git: GitCommand, commits: Sequence[Logged], onto: str, result: str, rest: str
) -> list[str]:
    with beside_gc.quarantined(git) as apart:
        heads = _replay(apart, commits, onto, result, rest)
        with beside_gc.sheltered(apart, heads[-1]):  # Which brings them into the repository.
            return heads


def _replay(
    git: GitCommand, commits: Sequence[Logged], onto: str, result: str, rest: str
) -> list[str]:
    head, tree, heads = onto, objects.resolve(git, onto, "tree"), []
    settled: set[str] = set()
    for each in commits:
        if each.parent:
            picked, *conflicts = merged(git, head, each.commit, each.parent)
            settled.update(conflicts)
            picked = _settle(git, picked, result, settled)
            if picked != tree:
                copy = Commit(picked, [head], each.message)
                head = objects.write_commit(git, copy, may_land=True, author=each.author)
                tree = picked
        heads.append(head)
    if (wanted := objects.resolve(git, result, "tree")) != tree:
        head = objects.write_commit(git, Commit(wanted or result, [head], rest), may_land=True)
    return [*heads, head]


def _settle(git: GitCommand, tree: str, result: str, paths: set[str]) -> str:
    """The tree with these paths as they are in the end, so that no commit holds a marker."""
    changes = objects.differences(git, tree, result) if paths else ()
    taken = [change.new for change in changes if text(change.new.path) in paths]
    return objects.tree_with(git, tree, taken) if taken else tree
