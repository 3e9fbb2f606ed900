"""Gives each of a root's runs what `setup` made and warm caches.

`setup` runs once for each set of inputs. Caches are sealed when `verify` passes, and until that
tree has landed they serve only the other runs on it.
"""

import json
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

import anyio

from agentflowd.core.common import Refusal, digest
from agentflowd.core.model import CommandRun
from agentflowd.ports import Site
from agentflowd.runners import environment, go_results, programs
from agentflowd.runners.layer_loan import Loan
from agentflowd.runners.layer_maker import LayerMaker
from agentflowd.runners.layer_store import Need, pin
from agentflowd.runners.machine import Machine
from agentflowd.workspace import file_dates, objects
from agentflowd.workspace.command import GitCommand, threaded
from agentflowd.workspace.prepared_files import Tracked

_HISTORY = 200


class Lender:
    def __init__(self, machine: Machine, git: GitCommand) -> None:
        self._machine, self._store, self._git = machine, machine.layers, git
        self._history = lru_cache(maxsize=16)(self._trees_before)
        self._staged: set[str] = set()

    async def lend(
        self, loan: Loan, setup: Callable[[], Awaitable[CommandRun]]
    ) -> CommandRun | None:
        """A `setup` that failed comes back as its run."""
        failed = None
        if need := await self._need_if_any(loan):
            loan.need, maker = need, LayerMaker(self._machine, self._git, loan, need)
            try:
                with self._store.serving(need):
                    loan.layer = await threaded(self._store.best)(need)
                    if loan.site.policy.setup and not loan.layer:
                        failed = await self._set_up(maker, setup)
                    if not failed:
                        await self._hand_over(maker)
            finally:
                if need.drafts:
                    self._machine.tend_layers()
        loan.lent_ns = time.time_ns()
        return failed

    async def seal_caches(self, loan: Loan) -> None:
        """After `verify` has passed. It only saves time, so a failure is no fault of the run's."""
        try:
            with suppress(OSError, Refusal):
                await self._seal_caches(loan)
        finally:
            self._machine.tend_layers()

    @threaded
    def _seal_caches(self, loan: Loan) -> None:
        with self._store.serving(need := loan.need or self._need(loan)):
            LayerMaker(self._machine, self._git, loan, need).seal_caches()

    async def _set_up(
        self, maker: LayerMaker, setup: Callable[[], Awaitable[CommandRun]]
    ) -> CommandRun | None:
        loan, need, began = maker.loan, maker.need, time.monotonic()
        try:
            async with self._machine.setting_up.setdefault(need.recipe, anyio.Lock()):
                # The one that it waited for may have had the same inputs.
                if layer := await threaded(self._store.best)(need):
                    loan.layer = layer
                    return None
                begun = await threaded(maker.begin_setup)()
                run = await setup()
                loan.layer = await threaded(maker.end_setup)(begun, passed=run.passed)
                return None if run.passed else run.model_copy(update={"ending": "setup-failed"})
        finally:
            loan.setup_seconds = time.monotonic() - began
            if not loan.layer:
                pin(loan.worktree.pin, None)

    @threaded
    def _hand_over(self, maker: LayerMaker) -> None:
        loan, need = maker.loan, maker.need
        is_cold = not (loan.layer and loan.layer.label.is_warm)
        if is_cold and (seed := self._store.seed(need)) and seed.label.is_warm:
            loan.layer = maker.warmed(seed)
        if layer := loan.layer:
            maker.inherit_hosts(layer)
            if file_dates.align(loan.worktree.path, need.files, layer):
                loan.worktree.refresh()
            loan.worktree.give_up(layer.label.replaced)
        loan.borrow(layer, Tracked(need.files))
        if layer and go_results.may_be_stale(layer, self._git, loan.commit, need.files):
            go_results.expire(loan.caches.path)

    @threaded
    def _need_if_any(self, loan: Loan) -> Need | None:
        if loan.site.policy.setup or self._store.has_any(loan.site.git_dir):
            return self._need(loan)
        loan.borrow(None, Tracked(()))
        return None

    def _need(self, loan: Loan) -> Need:
        site, entries = loan.site, objects.entries(self._git, loan.commit)
        listing = {os.fsdecode(each.path): f"{each.mode} {each.oid}" for each in entries}
        # These change the content of other files than themselves.
        shaping = [
            (path, content)
            for path, content in listing.items()
            if content.startswith(objects.GITLINK) or path.endswith(".gitattributes")
        ]
        place = digest(json.dumps([str(loan.seen_as), loan.worktree.prepared.recipe, shaping]))
        self._staged.update(self._history(loan.base))
        return Need(
            site.git_dir,
            recipe=digest(json.dumps([place, *_surroundings_of_setup(site)])),
            place=place,
            tree=objects.resolve(self._git, loan.commit, "tree") or "",
            files=listing,
            era=f"{site.key} {site.withdrawals}",
            accepted=self._history(site.base),
            staged=self._staged,
            since_ns=(since := int(site.rechecked_at * 1e9)),
            asked_ns=max(time.time_ns(), since),
        )

    def _trees_before(self, commit: str) -> frozenset[str]:
        log = ("rev-list", f"-{_HISTORY}", "--no-commit-header", "--format=%T", commit, "--")
        return frozenset(self._git(*log).line.split())


def _surroundings_of_setup(site: Site) -> list[object]:
    """What `setup` may depend on outside the worktree."""
    policy, sandbox = site.policy, site.policy.sandbox
    words = dict.fromkeys(re.findall(r"[\w.+-]+", policy.setup or ""))
    found = filter(None, (programs.find(site, word) for word in words))
    tools = [(path, os.stat(path).st_mtime_ns) for path in found]
    variables = environment.inherited(site, sandbox.env)
    # What lies behind an opening can change unseen, so it is not trusted beyond this root.
    is_open = sandbox.mode == "off" or any(
        (sandbox.readable, sandbox.writable, sandbox.sockets, sandbox.ports)
    )
    return [
        policy.setup,
        tools,
        sorted(variables.items()),
        sandbox.model_dump(),
        is_open and site.key,
    ]
