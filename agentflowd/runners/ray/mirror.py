"""A node's copy of one repository, fed by bundles and shared by its roots. Its calls block."""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import IO

from agentflowd import durable
from agentflowd.runners.ray import bundles
from agentflowd.workspace import files
from agentflowd.workspace.command import GitCommand, environment, failure, spawn

_RECEIVED = "refs/received"
_TIPS_TOLD = 16
_BUNDLES_PER_REPACK = 256


class Mirror:
    def __init__(self, path: Path, object_format: str) -> None:
        if not path.exists():
            draft = path.with_suffix(".draft")
            files.remove(draft)
            options = ("--quiet", "--bare", "--template=", f"--object-format={object_format}")
            made = spawn(["git", "init", *options, str(draft)], env=environment())
            if made.status:
                raise failure("init", made.status, made.stderr)
            draft.rename(path)
        self.git = GitCommand.for_objects(str(path))
        listing = ("--sort=committerdate", "--format=%(objectname)", _RECEIVED)
        # Each is here with all its history. The newest is last.
        self._whole = dict.fromkeys(self.git("for-each-ref", *listing).line.split())
        self._writing = threading.Lock()
        self._bundles = 0

    def lacking(self, commits: Collection[str]) -> list[str]:
        return [commit for commit in dict.fromkeys(commits) if commit not in self._whole]

    def tips(self) -> list[str]:
        """What a sender need not send again."""
        return list(self._whole)[-_TIPS_TOLD:]

    def cut(self, shallow: bytes) -> None:
        """A cut stays when the owner's clone is deepened: what is here still lacks its parents."""
        with self._writing:
            earlier = set(bundles.shallow(self.git).splitlines(True))
            if (cuts := earlier.union(shallow.splitlines(True))) != earlier:
                durable.write(Path(self.git.git_dir, "shallow"), b"".join(sorted(cuts)))

    def receive(self, bundle: IO[bytes], commits: Collection[str]) -> None:
        with self._writing:
            if lacking := self.lacking(commits):
                bundles.unpack(self.git, bundle)
                self._keep(lacking)
                self._bundles += 1
                if self._bundles % _BUNDLES_PER_REPACK == 0:  # Nothing else ever packs it.
                    self.git("repack", "-d", "--quiet", "--geometric=2", "--no-write-bitmap-index")

    def keep(self, commit: str) -> None:
        """A commit that was made here, and that a check may soon ask for."""
        with self._writing:
            self._keep(self.lacking([commit]))

    def _keep(self, commits: list[str]) -> None:
        for commit in commits:  # Only we write these, so a lock is that of a git that was killed.
            Path(self.git.git_dir, _RECEIVED, f"{commit}.lock").unlink(missing_ok=True)
        orders = "".join(f"update {_RECEIVED}/{commit} {commit}\n" for commit in commits)
        self.git("update-ref", "--stdin", stdin=orders.encode())
        self._whole |= dict.fromkeys(commits)
