"""One reusable worktree. All that the daemon believes about it is kept outside it."""

import json
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agentflowd.core import globs
from agentflowd.core.base import Refusal, digest
from agentflowd.workspace import files, objects, submodules
from agentflowd.workspace.command import Git, fields, text, threaded
from agentflowd.workspace.fittings import Fittings, Tracked, signature
from agentflowd.workspace.objects import Commit


@dataclass(frozen=True)
class Recipe:
    """What a worktree needs beside a commit's files."""

    checkout: str = ""  # The owner's, where `copy_ignored` files are.
    setup: str | None = None
    shared: Sequence[str] = ()
    copy_ignored: Sequence[str] = ()


class Worktree:
    """No process may be running in it during any of these calls."""

    def __init__(self, git: Git, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.taken = False
        self.scrubbed = False
        self._objects = git
        self._notes = path.with_name(f"{path.name}.notes")
        self._admin = Path(git.git_dir, "worktrees", f"agentflow-{digest(bytes(path))[-12:]}")
        self._fittings: Fittings | None = None
        self._awaiting_setup = Fittings()

    @threaded
    def checkout(self, commit: str, recipe: Recipe) -> bool:
        """Make it exactly this commit. True: run `setup` in it now, then call `setup_done`."""
        with self._exclusive() as git:
            self._register(commit)
            self._scrub(git)
            self.scrubbed = False
            self._reset(git, commit)
            copies = self._copies(git, recipe)
            wanted = digest(json.dumps([recipe.setup, recipe.shared, copies]))
            if self._fitted(git, commit, wanted, recipe.shared):
                return False
            outdated = self._fit().made
            self._keep(Fittings(volatile=self._fit().volatile))
            if outdated:
                self._scrub(git)
                self.scrubbed = False
                self._reset(git, commit)
            self._awaiting_setup = replace(self._fit(), recipe=wanted, commit=commit)
            self._awaiting_setup.submodules = submodules.fill(self._objects, commit, self.path)
            for path in copies:
                if files.is_direct(self.path, path) and not os.path.lexists(self.path / path):
                    (self.path / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(Path(recipe.checkout, path), self.path / path)
            if not recipe.setup:
                self._seal(git)
            return bool(recipe.setup)

    @threaded
    def setup_done(self) -> None:
        """After a `setup` that passed. What it did to tracked files is undone."""
        with self._exclusive() as git:
            self._register(self._awaiting_setup.commit)
            self._reset(git, self._awaiting_setup.commit)
            self._seal(git)

    @threaded
    def scrub(self) -> None:
        """Do ahead of time the cleaning that the next `checkout` would start with.

        Call it straight after `Pool.release`. It leaves a worktree that was taken again alone.
        """
        with self._exclusive() as git:
            if not self.taken and self._admin.is_dir() and self.path.is_dir():
                self._scrub(git)

    @threaded
    def save(self, ref: str, parents: Sequence[str], message: str = "Work of one launch") -> str:
        """Commit the files to `ref`. Saving the same files again gives the same commit."""
        with self._exclusive() as git:
            earlier = objects.resolve(self._objects, ref)
            if earlier and not self.path.is_dir():
                return earlier
            work = Commit(self._snapshot(git, parents[0]), list(dict.fromkeys(parents)), message)
            if earlier and objects.read_commit(self._objects, earlier)[:2] == work[:2]:
                return earlier
            commit = objects.write_commit(self._objects, work, may_land=False)
            objects.write_ref(self._objects, ref, commit)
            return commit

    @threaded
    def amend(self, commit: str, paths: Sequence[str]) -> str:
        """`commit`, which is checked out here, again with `paths` as they now are."""
        with self._exclusive() as git:
            return objects.restore(self._objects, commit, self._snapshot(git, commit), paths)

    @threaded
    def remove(self) -> None:
        try:
            for path in (self.path, self._admin, self._notes):
                files.remove(path)
        except OSError as error:
            raise Refusal("removal-failed", f"Could not remove {self.path}: {error}") from error
        self._fittings, self.scrubbed = None, False

    @contextmanager
    def _exclusive(self) -> Iterator[Git]:
        self._notes.mkdir(parents=True, exist_ok=True)
        with files.locked(self._notes / "lock") as lock:
            # Every git that works here holds our lock, so these were left by one that died.
            for stale in ("index.lock", "HEAD.lock", "draft-index.lock"):
                (self._admin / stale).unlink(missing_ok=True)
            yield replace(
                self._objects,
                git_dir=str(self._admin),
                work_tree=str(self.path),
                index=str(self._admin / "index"),
                config=submodules.WHOLE_TREE,
                hold=(lock,),
            )

    def _register(self, commit: str) -> None:
        """Write git's record of a linked worktree, as gitrepository-layout(5) describes it.

        `git worktree add` cannot adopt files that are already there.
        """
        if self.path.is_symlink() or not self.path.is_dir():
            files.remove(self.path)
            self.path.mkdir()
            self.scrubbed = False
        self.path.chmod(0o755)
        link = self.path / ".git"
        if not (self._admin / "locked").exists():
            for other in self._admin.parent.glob("*/gitdir"):
                if other.read_bytes().strip() == bytes(link):
                    files.remove(other.parent)
            self._admin.mkdir(parents=True, exist_ok=True)
            if (self._admin.parents[1] / "reftable").is_dir():
                (self._admin / "reftable").mkdir(exist_ok=True)
            (self._admin / "commondir").write_text("../..\n")
            (self._admin / "HEAD").write_text(f"{commit}\n")
            (self._admin / "gitdir").write_bytes(bytes(link) + b"\n")
            (self._admin / "locked").write_text("agentflowd: `agentflowctl clean` removes it\n")
        files.remove(link)
        link.write_bytes(b"gitdir: " + bytes(self._admin) + b"\n")

    def _reset(self, git: Git, commit: str) -> None:
        replace(git, umask=0o022)("checkout", "--quiet", "--force", "--detach", commit, "--")

    def _scrub(self, git: Git) -> None:
        if not self.scrubbed:
            self.path.chmod(0o755)
            if self._fit().sweep(self.path, self._tracked(git), self._notes / "spare"):
                self._keep(self._fit())
            self.scrubbed = True

    def _tracked(self, git: Git) -> Tracked:
        try:
            listed = git("ls-files", "-z").stdout
        except Refusal:  # A power cut can leave a torn index.
            Path(git.index).unlink(missing_ok=True)
            listed = b""
        return Tracked(os.fsdecode(listed).split("\0")[:-1])

    def _copies(self, git: Git, recipe: Recipe) -> dict[str, str]:
        if not recipe.copy_ignored:
            return {}
        escaped = (glob.replace("[", r"\[") for glob in recipe.copy_ignored)
        specs = (f":(glob){glob}{below}" for glob in escaped for below in ("", "/**"))
        listed = replace(git, work_tree=recipe.checkout)("ls-files", "-z", "--others", "--", *specs)
        found = {
            path: Path(recipe.checkout, path) for path in map(os.fsdecode, fields(listed.stdout))
        }
        return {path: signature(file.stat()) for path, file in found.items() if file.is_file()}

    def _fitted(self, git: Git, commit: str, wanted: str, shared: Sequence[str]) -> bool:
        fittings = self._fit()
        if fittings.recipe != wanted:
            return False
        has_submodules = fittings.submodules or (self.path / ".gitmodules").exists()
        if fittings.commit == commit or not (fittings.made or shared or has_submodules):
            return True
        with suppress(Refusal):  # That commit may have been pruned since.
            return not any(
                objects.GITLINK in (old_mode, new.mode)
                or os.fsdecode(new.path) in fittings.made
                or globs.covers(shared, text(new.path))
                for _, old_mode, new in objects.differences(git, fittings.commit, commit)
            )
        return False

    def _seal(self, git: Git) -> None:
        self._awaiting_setup.record(self.path, self._tracked(git), self._notes / "spare")
        self._keep(self._awaiting_setup)

    def _fit(self) -> Fittings:
        if self._fittings is None:
            try:
                self._fittings = Fittings(**json.loads((self._notes / "fittings").read_bytes()))
            except FileNotFoundError:
                self._fittings = Fittings()
        return self._fittings

    def _keep(self, fittings: Fittings) -> None:
        files.write_durably(self._notes / "fittings", json.dumps(vars(fittings)).encode())
        self._fittings = fittings

    def _snapshot(self, git: Git, start: str) -> str:
        """The tree of the files as they are. It is staged in a copy of the index."""
        draft = replace(git, index=str(self._admin / "draft-index"))
        with suppress(Refusal, FileNotFoundError, PermissionError):
            shutil.copy2(git.index, draft.index)
            return self._stage(draft)
        self._register(start)
        files.walk(self.path, self._make_readable)
        Path(draft.index).unlink(missing_ok=True)
        draft("read-tree", "HEAD")
        return self._stage(draft)

    def _stage(self, git: Git) -> str:
        # With "dirty", git starts no process in a submodule, where a worker could configure it.
        options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
        status = git("status", *options)
        if "Permission denied" in status.stderr:
            raise Refusal("unreadable-work", f"Could not read {self.path}: {status.stderr}")
        gone, present = [], []
        for entry in fields(status.stdout):
            state, raw = entry[1:2], entry[3:]
            path = os.fsdecode(raw).removesuffix("/")
            if state == b"D":
                gone.append(raw)
            elif state != b"?" or not self._fit().covers(path):
                if stat.S_ISDIR((self.path / path).lstat().st_mode):
                    raise Refusal("nested-repository", f"{self.path / path} is a repository")
                present.append(raw)
        for option, paths in (("--force-remove", gone), ("--add", present)):
            if paths:
                git("update-index", option, "--replace", "-z", "--stdin", stdin=b"\0".join(paths))
        return git("write-tree").line

    def _make_readable(self, path: str, status: os.stat_result) -> bool:
        """Clear away what git cannot commit: a nested `.git`, a FIFO, a mode that bars reading."""
        mode = status.st_mode
        if path == ".git" or self._fit().made.get(path) == signature(status):
            return True
        storable = stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)
        if path.endswith("/.git") or not storable:
            files.remove(self.path / path)
            return False
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            (self.path / path).chmod(mode | stat.S_IRUSR)
        return True
