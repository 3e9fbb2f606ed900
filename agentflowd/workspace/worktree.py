"""One reusable worktree. All that the daemon believes about it is kept outside it."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agentflowd import durable
from agentflowd.core.common import Refusal, digest
from agentflowd.workspace import (
    beside_gc,
    collecting,
    files,
    lfs,
    objects,
    setup_inputs,
    submodules,
)
from agentflowd.workspace.branches import POOLED
from agentflowd.workspace.command import WHOLE_TREE, GitCommand, fields, threaded
from agentflowd.workspace.objects import Difference
from agentflowd.workspace.prepared_files import PreparedFiles, Tracked, signature

_RECORD = ("locked", "commondir", "HEAD", "gitdir")
_IGNORED = "New files that git ignores\n\nThey are no part of the work, which is the parent."


@dataclass(frozen=True)
class Recipe:
    """What a worktree needs beside a commit's files."""

    checkout: str = ""  # The owner's, where `copy_ignored` files are.
    setup: str | None = None
    copy_ignored: Sequence[str] = ()
    seen_as: str = ""  # Where runs see the worktree. An environment holds that path.


class Worktree:
    """No process may be running in it during any of these calls."""

    def __init__(self, git: GitCommand, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.taken = False
        self.scrubbed = False
        self._objects = git
        self._notes = path.with_name(f"{path.name}.notes")
        self._admin = Path(git.git_dir, "worktrees", POOLED + digest(bytes(path))[-12:])
        self._loaded: PreparedFiles | None = None
        self._awaiting_setup = PreparedFiles()

    @threaded
    def checkout(self, commit: str, recipe: Recipe) -> bool:
        """Make it exactly this commit. True: run `setup` in it now, then call `setup_done`."""
        copies = files_to_copy(recipe)
        wanted = digest(json.dumps([recipe.setup, recipe.seen_as, copies]))
        with beside_gc.sheltered(self._objects, commit), self._exclusive(commit) as git:
            changes = self._changes(git, commit)
            self._scrub(git)
            fitted = self._fittings.recipe == wanted and not self._outdated_by(changes, recipe)
            if not fitted:
                self._keep(PreparedFiles(volatile=self._fittings.volatile))
                self.scrubbed = False
                self._scrub(git)
            self.scrubbed = False
            _reset(git, commit)
            if fitted:
                return False
            submodules.fill(self._objects, commit, self.path)
            self._awaiting_setup = replace(self._fittings, recipe=wanted, copied=list(copies))
            for path in copies:
                if files.is_direct(self.path, path) and not os.path.lexists(self.path / path):
                    (self.path / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(Path(recipe.checkout, path), self.path / path)
            tracked = _tracked(git)
            if recipe.setup:
                setup_inputs.forget_accesses(self.path, (*tracked.files, *tracked.folders))
            else:
                self._seal(tracked, self._awaiting_setup)
            return bool(recipe.setup)

    @threaded
    def setup_done(self, *, passed: bool = True) -> None:
        """Note what `setup` read and made, and undo what it did to tracked files."""
        made = self._awaiting_setup if passed else replace(self._awaiting_setup, recipe="")
        used_git = setup_inputs.used_git(
            self.path
        )  # Its trace is gone once our own git has been here.
        with self._exclusive() as git:
            tracked = _tracked(git)
            read = (
                None
                if used_git
                else setup_inputs.accessed(self.path, tracked.files, tracked.folders)
            )
            # Otherwise git would write every file anew, and builds would seem out of date.
            git("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))
            _reset(git, "HEAD")
            self._seal(tracked, made, read)

    @threaded
    def scrub(self) -> None:
        """Do ahead of time the cleaning that the next `checkout` would start with.

        Call it straight after `Pool.release`. It leaves a worktree that was taken again alone.
        """
        # If the worktree was removed meanwhile, there is nothing to clean.
        with suppress(FileNotFoundError), files.locked(self._notes / "lock") as lock:
            if not self.taken and not self.path.is_symlink() and self._is_registered():
                self.path.chmod(0o755)
                self._scrub(self._git(lock))

    @threaded
    def save(self, ref: str, parents: Sequence[str], writes: Collection[str] = ()) -> str:
        """Commit the files to `ref`. Saving the same files again gives the same commit.

        Ignored new files that `writes` does not name make one more commit, on top of the work.
        """
        parents, message = list(dict.fromkeys(parents)), "Work of one launch"
        if not self.path.is_dir():
            # A worktree that is gone is no work, and no deletion of every file either.
            nothing = [(f"{parents[0]}^{{tree}}", message)]
            saved = objects.resolve(self._objects, ref)
            return saved or objects.publish(self._objects, ref, parents, nothing)
        with self._exclusive(parents[0]) as git, beside_gc.quarantined(self._objects) as store:
            git = replace(git, quarantine=store.quarantine)
            tree, with_ignored = self._snapshot(git, parents[0], writes)
            if edits := collecting.submodule_edits(git, self._fittings, store, parents[0]):
                titles = ("Stand-ins for the deleted files", "Edits inside submodules")
                layers = list(zip(edits, titles, strict=True))
                objects.publish(store, f"{ref}.submodules", [], layers)
            aside = [(with_ignored, _IGNORED)] if with_ignored else []
            return objects.publish(store, ref, parents, [(tree, message), *aside])

    @threaded
    def amend(self, commit: str, paths: Sequence[str]) -> str:
        """`commit`, which is checked out here, again with `paths` as they now are."""
        with self._exclusive(commit) as git:
            return objects.restore(self._objects, commit, self._snapshot(git, commit).tree, paths)

    @threaded
    def remove(self) -> None:
        try:
            self._notes.mkdir(parents=True, exist_ok=True)
            with files.locked(self._notes / "lock"):
                self._loaded, self.scrubbed = None, False
                for path in (self.path, self._admin, self._notes):
                    files.remove(path)
        except OSError as error:
            raise Refusal("removal-failed", f"Could not remove {self.path}: {error}") from error

    @contextmanager
    def _exclusive(self, head: str | None = None) -> Iterator[GitCommand]:
        """With `head`, a worktree that git does not know is registered at that commit."""
        self._notes.mkdir(parents=True, exist_ok=True)
        with files.locked(self._notes / "lock") as lock:
            # Every git that works here holds our lock, so these were left by one that died.
            for stale in ("index", "HEAD", collecting.DRAFT_INDEX, "reftable/tables.list"):
                (self._admin / f"{stale}.lock").unlink(missing_ok=True)
            if self.path.is_symlink() or not self.path.is_dir():
                files.remove(self.path)
                self.path.mkdir()
                self.scrubbed = False
            self.path.chmod(0o755)
            if head and not self._is_registered():
                self._register(head)
            files.remove(self.path / ".git")
            (self.path / ".git").write_bytes(b"gitdir: " + bytes(self._admin) + b"\n")
            yield self._git(lock)

    def _git(self, lock: int) -> GitCommand:
        return replace(
            self._objects,
            git_dir=str(self._admin),
            work_tree=str(self.path),
            index=str(self._admin / "index"),
            config=WHOLE_TREE,
            hold=(lock,),
        )

    def _is_registered(self) -> bool:
        with suppress(FileNotFoundError):  # A gc may prune a record while it is being written.
            return all((self._admin / name).stat().st_size for name in _RECORD)
        return False

    def _register(self, head: str) -> None:
        """Write git's record of a linked worktree, as gitrepository-layout(5) describes it.

        `git worktree add` cannot adopt files that are already there.
        """
        link = bytes(self.path / ".git")
        for other in self._admin.parent.glob("*/gitdir"):
            if other.parent.name[: len(POOLED)] != POOLED and other.read_bytes().strip() == link:
                files.remove(other.parent)
        files.remove(self._admin)
        self._admin.parent.mkdir(exist_ok=True)
        self._admin.mkdir()
        (self._admin / "locked").write_text("agentflowd: `agentflowctl clean` removes it\n")
        self.scrubbed = False
        # A torn record would make the owner's own `git fetch` and `git gc` fail.
        durable.write(self._admin / "commondir", b"../..\n", 0o666)
        durable.write(self._admin / "HEAD", f"{head}\n".encode(), 0o666)
        if (self._admin.parents[1] / "reftable").is_dir():
            (self._admin / "reftable").mkdir()
            replace(self._objects, git_dir=str(self._admin))("update-ref", "HEAD", head)
        durable.write(self._admin / "gitdir", link + b"\n", 0o666)

    def _changes(self, git: GitCommand, commit: str) -> list[Difference]:
        """From the commit that is checked out. Where that is not enough, it starts from nothing."""
        try:
            changes = objects.differences(git, self._head(), commit)
            # Git does not write a file again when only its attributes change.
            if not any(os.path.basename(c.new.path) == b".gitattributes" for c in changes):
                return changes
        except Refusal:
            self._objects("cat-file", "-e", f"{commit}^{{commit}}")
        self._keep(PreparedFiles(volatile=self._fittings.volatile))
        self._register(commit)
        return []

    def _head(self) -> str:
        """By its hash if the file has it, since the answer may then be remembered."""
        written = (self._admin / "HEAD").read_text("ascii", "replace").strip()
        is_current = not (self._admin / "reftable").is_dir()
        return written if is_current and objects.recall(written) else "HEAD"

    def _outdated_by(self, changes: list[Difference], recipe: Recipe) -> bool:
        if recipe.setup and setup_inputs.are_changed(self._fittings.inputs, changes):
            return True
        return any(
            objects.GITLINK in (old_mode, new.mode) or os.fsdecode(new.path) in self._fittings.made
            for _, old_mode, new in changes
        )

    def _scrub(self, git: GitCommand) -> None:
        if not self.scrubbed:
            if self._fittings.sweep(self.path, _tracked(git), self._notes / "spare"):
                self._keep(self._fittings)
            self.scrubbed = True

    def _seal(
        self, tracked: Tracked, fittings: PreparedFiles, read: setup_inputs.Inputs | None = None
    ) -> None:
        fittings.record(self.path, tracked, self._notes / "spare")
        fittings.inputs = read and setup_inputs.with_clones(
            read, self.path, tracked.files, fittings.made
        )
        self._keep(fittings)

    @property
    def _fittings(self) -> PreparedFiles:
        if self._loaded is None:
            record = self._notes / "fittings"
            self._loaded = PreparedFiles(
                **json.loads(record.read_bytes()) if record.exists() else {}
            )
        return self._loaded

    def _keep(self, fittings: PreparedFiles) -> None:
        durable.write(self._notes / "fittings", json.dumps(vars(fittings)).encode())
        self._loaded = fittings

    def _snapshot(
        self, git: GitCommand, start: str, writes: Collection[str] = ()
    ) -> collecting.Collected:
        found = collecting.snapshot(git, self._fittings, writes)
        store = replace(self._objects, quarantine=git.quarantine)
        lfs.sync(store, start, found.with_ignored or found.tree)
        return found


def _reset(git: GitCommand, commit: str) -> None:
    replace(git, umask=0o022)("checkout", "--quiet", "--force", "--detach", commit, "--")


def _tracked(git: GitCommand) -> Tracked:
    try:
        listed = git("ls-files", "-z").stdout
    except Refusal:  # A power cut can leave a torn index.
        Path(git.index).unlink(missing_ok=True)
        listed = b""
    return Tracked(os.fsdecode(listed).split("\0")[:-1])


def files_to_copy(recipe: Recipe) -> dict[str, str]:
    """The owner's untracked files that the recipe names, each with its signature."""
    if not recipe.copy_ignored:
        return {}
    escaped = (glob.replace("[", r"\[") for glob in recipe.copy_ignored)
    specs = (f":(glob){glob}{below}" for glob in escaped for below in ("", "/**"))
    listed = GitCommand.for_checkout(recipe.checkout)("ls-files", "-z", "--others", "--", *specs)
    found = {path: Path(recipe.checkout, path) for path in map(os.fsdecode, fields(listed.stdout))}
    return {path: signature(file.stat()) for path, file in found.items() if file.is_file()}
