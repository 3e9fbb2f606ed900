"""Runs git so that nothing a worker wrote can make it run anything else.

The owner's configuration is trusted, since no worker can write it. But a tree's `.gitattributes`
selects among the commands that it defines, and those often name a script in the tree, so they are
all replaced.

Calls block, and belong in a thread. They are not cancelled: a git that is cut short leaves locks.
"""

import errno
import functools
import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import anyio.to_thread

from agentflowd.core.common import Refusal
from agentflowd.ports import DiskFull, Unavailable
from agentflowd.workspace.discovery import discover

P = ParamSpec("P")
T = TypeVar("T")

_ALWAYS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.fsync": "objects,pack-metadata,reference",
    "core.fsyncMethod": "batch",
    # A gc holds these locks for moments.
    "core.filesRefLockTimeout": "1000",
    "core.packedRefsTimeout": "5000",
    "core.safecrlf": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
    "i18n.commitEncoding": "UTF-8",
}
# Settings of the owner's own checkout that would leave ours partial, or hide a change to it.
WHOLE_TREE = {
    "core.bare": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "core.ignoreStat": "false",
    "core.checkStat": "default",
    "core.trustctime": "true",
    "core.fileMode": "true",
    "core.symlinks": "true",
    "core.logAllRefUpdates": "false",
}
_WHOLE_LFS = {"lfs.fetchinclude": "", "lfs.fetchexclude": "", "lfs.skipdownloaderrors": "false"}
_TEXT_MERGE = "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B"
_GRACE = 2
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await anyio.to_thread.run_sync(functools.partial(function, *args, **kwargs))

    return call


def text(raw: bytes) -> str:
    """Git's bytes as text that JSON can carry."""
    return raw.decode(errors="backslashreplace")


def fields(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]


@dataclass(frozen=True)
class Output:
    status: int
    stdout: bytes
    stderr: str

    @property
    def line(self) -> str:
        return text(self.stdout).strip()


def environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # A relative entry would find programs in the worktree.
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    return inherited | {
        "PATH": path,
        "LC_ALL": "C",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_NO_REPLACE_OBJECTS": "1",
    }


def failure(command: str, status: int, stderr: str) -> Exception:
    message = f"git {command} failed: {stderr.strip()[-4000:] or f'exit status {status}'}"
    if any(sign in stderr for sign in _DISK_FULL):
        return DiskFull(message)
    return Unavailable(message) if status < 0 else Refusal("git-failed", message)


def spawn(
    argv: list[str], stdin: bytes = b"", timeout: float | None = None, **options: Any
) -> Output:
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        # Without a terminal, nothing that git starts can wait for a passphrase.
        process = subprocess.Popen(argv, start_new_session=True, **pipes, **options)
    except FileNotFoundError as error:
        if error.filename == argv[0]:
            raise Refusal("git-missing", "git is not on the daemon's PATH: install it") from None
        raise Refusal("folder-missing", f"{error.filename} is gone: put it back") from None
    with process:
        try:
            stdout, stderr = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            # On SIGTERM git removes its locks. The group holds its ssh or gpg.
            for number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, number)
                    process.communicate(timeout=_GRACE)
            raise Unavailable(f"git gave no answer in {timeout:g} s") from None
    return Output(process.returncode, stdout, text(stderr))


class GitSettings:
    """A repository's configuration, read again whenever one of its files changes."""

    def __init__(self, git_dir: str) -> None:
        self.opened = time.time()
        self._git_dir = git_dir
        self._known: tuple[dict[str, object], dict[str, str]] | None = None

    def read(self) -> dict[str, str]:
        known = self._known
        if not known or any(_stamp(file) != stamp for file, stamp in known[0].items()):
            known = self._known = self._load()
        return known[1]

    def enabled(self, key: str) -> bool:
        return self.read().get(key, "").lower() not in ("", "false", "no", "off", "0")

    def _load(self) -> tuple[dict[str, object], dict[str, str]]:
        xdg = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        usual = (f"{self._git_dir}/config", "~/.gitconfig", f"{xdg}/git/config")
        stamps = {file: _stamp(file) for file in map(os.path.expanduser, usual)}
        argv = ["git", f"--git-dir={self._git_dir}", "config", "--list", "--show-origin", "-z"]
        output = spawn(argv, env=environment(), cwd=self._git_dir)
        if output.status:
            raise failure("config", output.status, output.stderr)
        values = {}
        listed = list(map(os.fsdecode, fields(output.stdout)))
        for origin, entry in zip(listed[::2], listed[1::2], strict=True):
            file = origin.removeprefix("file:")
            stamps.setdefault(file, _stamp(file))
            key, has_value, value = entry.partition("\n")
            values[key] = value if has_value else "true"
        return stamps, values

    def overrides(self) -> dict[str, str]:
        found = dict(_ALWAYS)
        for key in self.read():
            section, _, name = key.rpartition(".")
            if section == "filter.lfs":
                found |= {
                    f"{section}.process": "git-lfs filter-process",
                    f"{section}.required": "true",
                }
            elif section.startswith("filter."):
                found[key] = "false" if name == "required" else ""
            elif section.startswith("merge.") and name == "driver":
                found[key] = _TEXT_MERGE
            elif section.startswith("hook.") and name == "command":
                found[f"{section}.enabled"] = "false"
        return found


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class GitCommand:
    """Git, bound to one git directory, work tree and index."""

    settings: GitSettings
    git_dir: str
    work_tree: str
    index: str
    config: Mapping[str, str] = field(default_factory=dict)
    hold: tuple[int, ...] = ()  # Locks that must last as long as git does, should the daemon die.
    umask: int = -1
    quarantine: str = ""  # A folder that takes new objects in the repository's place.

    @classmethod
    def for_objects(cls, git_dir: str) -> "GitCommand":
        """Sees no checkout and no index, and so no tree's attributes."""
        return cls(GitSettings(git_dir), git_dir, git_dir, f"{git_dir}/agentflow-no-index")

    @classmethod
    def for_checkout(cls, folder: str) -> "GitCommand":
        """For a checkout of the owner's, whose `.git` can be believed."""
        found = discover(folder)
        if not found:
            raise Refusal(
                "not-a-repository",
                f"{text(os.fsencode(folder))} is not in the checkout of a git repository: "
                "run `git init` and commit, or name a checkout with --root",
            )
        return cls(GitSettings(found.own), found.own, found.top, f"{found.own}/index")

    def argv(self, *args: str) -> list[str]:
        return ["git", f"--git-dir={self.git_dir}", f"--work-tree={self.work_tree}", *args]

    def environment(self) -> dict[str, str]:
        config = {**self.settings.overrides(), **self.config}
        if self.work_tree != self.git_dir:
            # A tree's `.lfsconfig` could name any server, so LFS gets only the local store.
            config |= _WHOLE_LFS | {"lfs.url": Path(self.git_dir).as_uri()}
        env = environment() | {"GIT_INDEX_FILE": self.index, "GIT_CONFIG_COUNT": str(len(config))}
        if self.quarantine:
            env["GIT_OBJECT_DIRECTORY"] = self.quarantine
        for number, (key, value) in enumerate(config.items()):
            env[f"GIT_CONFIG_KEY_{number}"] = key
            env[f"GIT_CONFIG_VALUE_{number}"] = value
        return env

    def __call__(
        self,
        *args: str,
        stdin: bytes = b"",
        ok: Collection[int] = (0,),
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Output:
        """A status outside `ok` is a `Refusal` with git's error; a timeout is `Unavailable`."""
        output = spawn(
            self.argv(*args),
            stdin=stdin,
            env={**self.environment(), **(env or {})},
            cwd=self.work_tree,
            pass_fds=self.hold,
            umask=self.umask,
            timeout=timeout,
        )
        if output.status not in ok:
            raise failure(args[0], output.status, output.stderr)
        return output
