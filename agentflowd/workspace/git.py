"""One repository's objects and refs: the `ports.Git` adapter."""

import os
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate, Literal

import anyio

from agentflowd.core.model.facts import Change, Merge
from agentflowd.core.staging.commit_messages import Logged
from agentflowd.workspace import beside_gc, branches, handoff_files, lfs, merging, objects
from agentflowd.workspace.command import GitCommand, P, T, failure, fields, text, threaded
from agentflowd.workspace.objects import Commit

_KINDS: dict[str, Literal["added", "deleted"]] = {"A": "added", "D": "deleted"}
_PLAIN_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
# A line of "=" alone is also how Markdown and reStructuredText underline a heading.
_MARKER = "^(<<<<<<<|>>>>>>>) "


def _method(
    function: Callable[Concatenate[GitCommand, P], T],
) -> Callable[Concatenate["Repository", P], Coroutine[Any, Any, T]]:
    """The function, given the repository's git, and called in a thread."""
    return lambda self, /, *args, **kwargs: threaded(function)(self.git, *args, **kwargs)


class Repository:
    run = _method(GitCommand.__call__)  # Any command that needs no checkout.
    upload_lfs = _method(lfs.upload)
    resolve = _method(objects.resolve)
    links = _method(objects.links)
    read = _method(objects.read)
    restore = _method(objects.restore)
    contains = _method(branches.contains)
    delete = _method(branches.delete)
    move = _method(branches.move)
    fast_forward = _method(branches.fast_forward)
    replay = _method(merging.replay)
    last_gc = _method(beside_gc.last_gc)
    measure = _method(handoff_files.measure)
    skill = _method(handoff_files.skill)

    def __init__(self, git_dir: str) -> None:
        self.git_dir = git_dir
        self.git = GitCommand.for_objects(git_dir)

    async def tree(self, commit: str) -> str:
        if known := objects.recall(commit):
            return known.tree
        found = await self.run("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")
        return found.line

    @threaded
    def count(self, base: str, commit: str) -> int:
        return int(self.git("rev-list", "--count", f"{base}..{commit}", "--").line)

    @threaded
    def refs(self, prefix: str) -> dict[str, str]:
        """The ref of that name and every ref in the folder of that name."""
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname)", "--", prefix)
        return dict(line.split(" ") for line in listed.line.split("\n") if line)

    async def delete_refs(self, prefix: str) -> None:
        await self.delete(await self.refs(prefix))

    async def everything(self) -> dict[str, str]:
        """Every ref, and the detached HEAD of each of the owner's checkouts."""
        return await self.refs("refs") | await threaded(branches.detached)(self.git)

    @threaded
    def forget_worktrees(self, under: Path) -> None:
        branches.forget_worktrees(self.git_dir, under)

    @threaded
    def target(self, branch: str | None, checkout: str) -> str | None:
        return branches.named(self.git, branch) if branch else branches.current(self.git, checkout)

    @threaded
    def missing(self, commits: Sequence[str]) -> list[str]:
        asked = "".join(f"{commit}\n" for commit in commits).encode()
        listed = self.git("cat-file", "--batch-check", stdin=asked).line.split("\n")
        return [line.split()[0] for line in listed if line.endswith(" missing")]

    @threaded
    def merge_base(self, one: str, other: str) -> str | None:
        return self.git("merge-base", one, other, ok=(0, 1)).line or None

    @threaded
    def fork_point(self, ref: str, commit: str) -> str | None:
        return self.git("merge-base", "--fork-point", ref, commit, ok=(0, 1, 128)).line or None

    @threaded
    def log(self, commit: str, without: Sequence[str]) -> list[Logged]:
        return merging.log(self.git, [commit], without, "--no-merges")

    @threaded
    def only_in(self, commits: Sequence[str], others: Sequence[str]) -> list[Logged]:
        """What `commits` reach, merges too, and `others` do not."""
        return merging.log(self.git, commits, others)

    @threaded
    def same_patch(self, commit: str, other: str) -> set[str]:
        listed = self.git("rev-list", "--cherry-mark", "--left-only", f"{commit}...{other}", "--")
        return {line[1:] for line in listed.line.split() if line.startswith("=")}

    @threaded
    def sign_off(self, wanted: bool) -> str:
        if not (wanted or self.git.settings.enabled("format.signoff")):
            return ""
        committer = self.git("var", "GIT_COMMITTER_IDENT", env=objects.identity(self.git)).line
        return f"Signed-off-by: {committer.rsplit(' ', 2)[0]}"

    @threaded
    def changes(self, base: str, commit: str) -> list[Change]:
        return [
            Change(
                path=text(change.new.path),
                kind=_KINDS.get(change.status, "modified"),
                is_link=objects.SYMLINK in (change.old_mode, change.new.mode),
            )
            for change in objects.differences(self.git, base, commit)
        ]

    async def parents(self, commit: str) -> list[str]:
        known = objects.recall(commit) or await threaded(objects.read_commit)(self.git, commit)
        return known.parents

    @threaded
    def markers(self, base: str, commit: str) -> list[str]:
        search = (*_PLAIN_DIFF, "-z", "--name-only", "--find-renames", "--diff-filter=d")
        suspects = fields(self.git(*search, f"-G{_MARKER}", base, commit, "--").stdout)
        return [
            text(path)
            for path in suspects
            if self._count_markers(commit, path) > self._count_markers(base, path)
        ]

    def _count_markers(self, commit: str, path: bytes) -> int:
        content = objects.read(self.git, commit, os.fsdecode(path)) or b""
        return len(re.findall(_MARKER.encode(), content, re.MULTILINE))

    @threaded
    def combine(
        self, tip: str, work: str, message: str, parents: Sequence[str], base: str | None = None
    ) -> Merge:
        tree, *conflicts = merging.merged(self.git, tip, work, base)
        commit = objects.write_commit(self.git, Commit(tree, list(parents), message), may_land=True)
        return Merge(commit=commit, tree=tree, conflicts=tuple(conflicts))

    async def revert(self, tip: str, landed: str, message: str) -> Merge:
        return await self.combine(tip, f"{landed}^", message, [tip], landed)

    @threaded
    def overlay(
        self, base: str, source: str, paths: Sequence[str], contents: Mapping[str, bytes]
    ) -> str:
        changed = {text(c.new.path): c.new for c in objects.differences(self.git, base, source)}
        taken = [changed[path] for path in paths]
        for path, content in contents.items():
            blob = self.git("hash-object", "-w", "--stdin", stdin=content).line
            taken.append(changed[path]._replace(oid=blob))
        commit = Commit(objects.tree_with(self.git, base, taken), [base], "The tests alone")
        return objects.write_commit(self.git, commit, may_land=False)

    async def diff(self, base: str, commit: str) -> AsyncIterator[bytes]:
        argv = self.git.argv(*_PLAIN_DIFF, "--patch", "--find-renames", base, commit, "--")
        env = await threaded(replace(self.git, config={"core.quotePath": "false"}).environment)()
        async with await anyio.open_process(argv, env=env, cwd=self.git_dir) as process:
            assert process.stdout and process.stderr
            async for chunk in process.stdout:
                yield chunk
            errors = b"".join([chunk async for chunk in process.stderr])
            if status := await process.wait():
                raise failure("diff-tree", status, text(errors))
