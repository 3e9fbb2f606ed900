"""Reused worktrees under one folder. Workers and checks each have a pool of their own.

    tree = pool.take()                       # or pool.claim(name), after a restart
    await tree.checkout(commit, recipe)
    ...                                      # run the worker in tree.path
    await tree.save(ref, parents)
    pool.release(tree)
    tasks.start_soon(tree.scrub)             # optional: takes the cleaning off the next checkout

A sandbox opens `tree.path` alone for writing, and the repository's git directory for reading.
"""

import itertools
import os
import stat
from pathlib import Path

from agentflowd.workspace import files, submodules
from agentflowd.workspace.command import threaded
from agentflowd.workspace.git import Repository
from agentflowd.workspace.worktree import Recipe, Worktree

__all__ = ["Pool", "Recipe", "Worktree", "export"]


class Pool:
    """It remembers nothing across a restart: claim what is still in use before taking any."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._git = repository.git
        self._folder = folder
        self._trees: dict[str, Worktree] = {}

    def take(self) -> Worktree:
        """A worktree that nobody holds: a scrubbed one if there is any, else the lowest number."""
        ready = (name for name, tree in self._trees.items() if tree.scrubbed and not tree.taken)
        free = (name for name in map(str, itertools.count()) if not self._tree(name).taken)
        return self.claim(next(itertools.chain(ready, free)))

    def claim(self, name: str) -> Worktree:
        """Hold the worktree of that name, as it is."""
        tree = self._tree(name)
        tree.taken = True
        return tree

    def release(self, tree: Worktree) -> None:
        """Whatever was not saved will be lost."""
        tree.taken = False

    async def remove(self) -> None:
        """Remove every worktree, also those of earlier daemons. Refuses if one stays."""
        notes = await threaded(lambda: sorted(self._folder.glob("*.notes")))()
        for name in notes:
            await self._tree(name.stem).remove()
        self._trees.clear()

    def _tree(self, name: str) -> Worktree:
        if name not in self._trees:
            self._trees[name] = Worktree(self._git, self._folder / name)
        return self._trees[name]


@threaded
def export(repository: Repository, commit: str, target: Path) -> None:
    """Put a commit's files, read-only, at `target`, unless an earlier call did."""
    if target.exists():
        return
    draft = target.with_name(f"{target.name}.draft")

    def protect(path: str, status: os.stat_result) -> bool:
        if stat.S_ISREG(status.st_mode):
            (draft / path).chmod(status.st_mode & ~0o222)
        return True

    target.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(target.with_name(f"{target.name}.lock")):
        if not target.exists():
            files.remove(draft)
            submodules.unpack(repository.git, commit, draft)
            submodules.fill(repository.git, commit, draft)
            files.walk(draft, protect)
            draft.rename(target)
