"""The owner's remote, reached with the owner's own git credentials."""

import os
import re
from dataclasses import replace

import anyio.to_thread

from agentflowd.core.common import Refusal
from agentflowd.ports import Unavailable
from agentflowd.workspace.command import Output, failure
from agentflowd.workspace.git import Repository

_TIMEOUT = 600
_TRANSPORT_VARIABLES = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_")
_PASSING_FAULT = re.compile(
    r"Could not resolve host|Failed to connect|Couldn't connect|Network is unreachable|timed out|"
    r"Connection (refused|reset|closed)|Empty reply|unexpected disconnect|hung up unexpectedly|"
    r"Internal Server Error|(error:|HTTP) (429|5\d\d)"
)
_USER_INFO = re.compile(r"(?<=://)[^/@\s]+@")


class Remote:
    def __init__(self, repository: Repository, name: str) -> None:
        self._repository, self._name = repository, name

    async def url(self) -> str | None:
        found = await self._repository.run("remote", "get-url", "--", self._name, ok=(0, 2))
        return found.line or None

    async def tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        listed = await self._reach("ls-remote", "--", self._name, ref)
        refs = {name: commit for commit, name in map(str.split, listed.line.splitlines())}
        return refs.get(ref)

    async def push(self, commit: str, branch: str, replacing: str | None = None) -> None:
        """Make the remote's branch hold `commit`, by force only if it is at `replacing`."""
        await self._repository.upload_lfs(self._name, commit, timeout=_TIMEOUT)
        options = ["--no-follow-tags", "--recurse-submodules=no"]
        options += [f"--force-with-lease=refs/heads/{branch}:{replacing}"] if replacing else []
        try:
            await self._reach("push", *options, "--", self._name, f"{commit}:refs/heads/{branch}")
        except Refusal as refusal:
            if not re.search(r"\((fetch first|non-fast-forward|stale info)\)", refusal.message):
                raise
            theirs = await self.tip(branch) or ""
            known = await self._repository.resolve(theirs)
            if not (known and await self._repository.contains(known, commit)):
                raise Refusal(
                    "remote-diverged",
                    f"{branch} on {self._name} is at {theirs[:12]}, with commits that the daemon "
                    "did not make, so it is never pushed by force. Save them on another branch, "
                    "then delete that one.",
                ) from refusal

    async def _reach(self, *args: str) -> Output:
        # As a mirror, the remote would have every one of its refs overwritten.
        git = replace(self._repository.git, config={f"remote.{self._name}.mirror": "false"})
        env = {k: v for k, v in os.environ.items() if k.startswith(_TRANSPORT_VARIABLES)}
        # A push can be repeated, so a shutdown need not wait for a slow one.
        done = await anyio.to_thread.run_sync(
            lambda: git(*args, ok=(0, 1, 128), env=env, timeout=_TIMEOUT), abandon_on_cancel=True
        )
        if done.status:
            error = failure(args[0], done.status, _USER_INFO.sub("", done.stderr))
            raise Unavailable(str(error)) if _PASSING_FAULT.search(done.stderr) else error
        return done
