"""Scratch git repositories, made and read with the real git as their owner would."""

import os
import subprocess
from pathlib import Path


def write(top, files):
    """Text or bytes make a file, a `Path` makes a symbolic link, and None deletes."""
    for name, content in files.items():
        path = Path(top, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def listing(top):
    """Every path under a checkout, but for its own `.git`."""
    found = (str(path.relative_to(top)) for path in Path(top).rglob("*"))
    return sorted(path for path in found if path.split("/")[0] != ".git")


class Repo:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, files=None, *init_options):
        """With `files`, it has them in a first commit on `main`."""
        repo = cls(path)
        repo.path.mkdir(parents=True)
        repo.git("init", "-q", "--template=", "-b", "main", *init_options)
        if files:
            repo.commit(files)
        return repo

    @property
    def git_dir(self):
        return self.git("rev-parse", "--path-format=absolute", "--git-common-dir")

    def git(self, *args):
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "Owner", f"GIT_{role}_EMAIL": "owner@example.com"}
        argv = ["git", "-c", "protocol.file.allow=always", "-c", "maintenance.auto=false", *args]
        done = subprocess.run(argv, cwd=self.path, env=env, capture_output=True, input=b"")
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def commit(self, files, message="Change", *, on=None):
        """With `on`, the commit is a child of that one and the branch stays where it is."""
        if on:
            self.git("checkout", "-q", "--detach", on)
        write(self.path, files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        commit = self.git("rev-parse", "HEAD")
        if on:
            self.git("checkout", "-q", "-")
        return commit

    def paths(self, commit):
        return self.git("ls-tree", "-r", "-z", "--name-only", commit).split("\0")[:-1]

    def show(self, commit, path):
        return self.git("cat-file", "blob", f"{commit}:{path}")

    def parents(self, commit):
        return self.git("log", "-1", "--format=%P", commit).split()
