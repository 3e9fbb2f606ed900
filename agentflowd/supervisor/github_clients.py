"""The daemon's way to GitHub: one client for each repository, made when first needed."""

import os
from collections.abc import Callable

from anyio import to_thread

from agentflowd.core.common import Refusal
from agentflowd.github.address import Address, find_token, locate
from agentflowd.ports import Forge, Upstream
from agentflowd.workspace.git import Repository
from agentflowd.workspace.remote import Remote


class GitHubClients:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._clients: dict[Address, Forge] = {}

    def upstream(self, git_dir: str, remote: str) -> Upstream:
        return Remote(Repository(git_dir), remote)

    async def forge(self, git_dir: str | None, remote: str, repository: str = "") -> Forge:
        address = await _address(git_dir, remote, repository)
        if address not in self._clients:
            self._clients.setdefault(address, await to_thread.run_sync(self._client, address))
        return self._clients[address]

    async def blockers(self, git_dir: str, remote: str) -> list[str]:
        """What would keep a gate from reaching GitHub. Nothing is sent."""
        try:
            await find_token(await _address(git_dir, remote), os.environ)
        except Refusal as refusal:
            return [refusal.message]
        return []

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, address: Address) -> Forge:
        # Importing httpx and loading certificates are too slow for the event loop.
        from agentflowd.github.client import GitHub

        return GitHub(address, os.environ, self._now)


async def _address(git_dir: str | None, remote: str, repository: str = "") -> Address:
    url = await Remote(Repository(git_dir), remote).url() if git_dir else None
    if not (url or repository):
        raise Refusal(
            "no-github",
            f"There is no remote {remote!r} here: add it with `git remote add`, "
            "or name another with `remote` in the policy.",
        )
    return await locate(url or "", os.environ, repository)
