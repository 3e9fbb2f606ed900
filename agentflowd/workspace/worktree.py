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
from agentflowd.workspace import beside_gc, collecting, files, lfs, objects, submodules
from agentflowd.workspace.borrowing import Borrower
from agentflowd.workspace.branches import POOLED
from agentflowd.workspace.command import WHOLE_TREE, GitCommand, fields, threaded
from agentflowd.workspace.objects import Difference
from agentflowd.workspace.prepared_files import PreparedFiles, Tracked, signature

_RECORD = ("locked", "commondir", "HEAD", "gitdir")
_KEPT = ("recipe", "made", "copied", "submodules")
_IGNORED = "New files that git ignores\n\nThey are no part of the work, which is the parent."


@dataclass(frozen=True)
class Recipe:
    """What a worktree needs beside a commit's files."""

    checkout: str = ""  # The owner's, where `copy_ignored` files are.
    copy_ignored: Sequence[str] = ()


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
        self.borrower = Borrower(path)
        self.pin = self._notes / "layer"  # A link to the layer that it borrows.

    @threaded
    def checkout(self, commit: str, recipe: Recipe) -> None:
        """Make it exactly this commit, with its submodules and the copied files."""
        copies = files_to_copy(recipe)
        wanted = digest(json.dumps(copies))
        with beside_gc.sheltered(self._objects, commit), self._exclusive(commit) as git:
            changes = self._changes(git, commit)
            self._scrub(git)
            is_current = self.prepared.recipe == wanted and not self._outdated_by(changes)
            if not is_current:
                self._keep(PreparedFiles(self.pin / "tree"))
                self.borrower, self.scrubbed = Borrower(self.path), False
                self._scrub(git)
            self.scrubbed = False
            _reset(git, commit)
            if any(change.old_mode != change.new.mode for change in changes):
                self.borrower.reset()
            if is_current:
                return
            submodules.fill(self._objects, commit, self.path)
            for path in copies:
                if files.is_direct(self.path, path) and not os.path.lexists(self.path / path):
                    (self.path / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(Path(recipe.checkout, path), self.path / path)
            self._record(git, replace(self.prepared, recipe=wanted, copied=list(copies)))

    def refresh(self) -> None:
        """After files' times were changed, or git would write each anew. This blocks."""
        with self._exclusive() as git:
            git("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))

    def undo_setup(self, *, passed: bool) -> None:
        """Put back the tracked files. What a failed `setup` made stays, as no worker's work."""
        self.refresh()
        with self._exclusive() as git:
            _reset(git, "HEAD")
            if not passed:
                self._record(git, replace(self.prepared, recipe=""))

    def give_up(self, paths: Collection[str]) -> None:
        """These of its own files make way for a layer's. This blocks."""
        if own := self.prepared.made.keys() & paths:
            for path in own:
                files.remove(self.path / path)
            made = {path: mark for path, mark in self.prepared.made.items() if path not in own}
            self._keep(replace(self.prepared, recipe="", made=made))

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
            if edits := collecting.submodule_edits(git, self.prepared, store, parents[0]):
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
                self._loaded, self.scrubbed, self.borrower = None, False, Borrower(self.path)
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
        self._keep(PreparedFiles(self.pin / "tree"))
        self._register(commit)
        return []

    def _head(self) -> str:
        """By its hash if the file has it, since the answer may then be remembered."""
        written = (self._admin / "HEAD").read_text("ascii", "replace").strip()
        is_current = not (self._admin / "reftable").is_dir()
        return written if is_current and objects.recall(written) else "HEAD"

    def _outdated_by(self, changes: list[Difference]) -> bool:
        return any(
            objects.GITLINK in (old_mode, new.mode) or os.fsdecode(new.path) in self.prepared.made
            for _, old_mode, new in changes
        )

    def _scrub(self, git: GitCommand) -> None:
        if not self.scrubbed:
            if self.borrower.sweep(_tracked(git), self.prepared.made):
                self._keep(replace(self.prepared, recipe=""))
            self.scrubbed = True

    def _record(self, git: GitCommand, prepared: PreparedFiles) -> None:
        prepared.record(self.path, _tracked(git))
        self._keep(prepared)

    @property
    def prepared(self) -> PreparedFiles:
        if self._loaded is None:
            record = self._notes / "fittings"
            known = json.loads(record.read_bytes()) if record.exists() else {}
            kept = {key: known[key] for key in _KEPT if key in known}
            self._loaded = PreparedFiles(self.pin / "tree", **kept)
        return self._loaded

    def _keep(self, prepared: PreparedFiles) -> None:
        known = {key: getattr(prepared, key) for key in _KEPT}
        durable.write(self._notes / "fittings", json.dumps(known).encode())
        self._loaded = prepared

    def _snapshot(
        self, git: GitCommand, start: str, writes: Collection[str] = ()
    ) -> collecting.Collected:
        found = collecting.snapshot(git, self.prepared, writes)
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
