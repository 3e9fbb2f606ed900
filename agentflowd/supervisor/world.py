"""Everything outside the core, as the supervisor is given it."""

from collections.abc import Callable
from typing import Protocol

from agentflowd.core.model import Root
from agentflowd.core.model.facts import Notice
from agentflowd.ports import Clock, Git, GitHubAccess, Graph, Runner, Site
from agentflowd.store.ledger import DiskLedger
from agentflowd.store.root_folders import Identity
from agentflowd.supervisor.check_slots import CheckSlots


class Lock(Protocol):
    def acquire(self, *, take_over: bool = False) -> None: ...

    def check(self) -> None: ...

    def release(self) -> None: ...


class World(Protocol):
    clock: Clock
    check_slots: CheckSlots
    controller: str  # Names this daemon's home in a lease.

    @property
    def github(self) -> GitHubAccess: ...

    def unique(self) -> str:
        """A UUID that nobody can guess."""

    def ledger(self, identity: Identity) -> DiskLedger: ...

    def lock(self, identity: Identity) -> Lock: ...

    def git(self, git_dir: str) -> Git: ...

    async def rescued(self, identity: Identity) -> list[str]:
        """The root's refs with work that belongs to no launch on record."""

    def graph(self, root: Callable[[], Root]) -> Graph: ...

    def runner(self, name: str, site: Site) -> Runner: ...

    def with_panes(self, local: Runner, kind: str) -> Runner:
        """That same runner, giving each launch a pane in tmux or Herdr."""

    async def notify(self, notice: Notice) -> None: ...

    def keep_awake(self, key: str, busy: bool) -> None: ...
