"""Gives each of a root's runs what `setup` made and warm caches, and seals new layers of them.

`setup` runs once for each set of inputs. Caches are sealed when `verify` passes, and until that
tree has landed they serve only the other runs on it.
"""

import json
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import anyio

from agentflowd.core.common import digest
from agentflowd.core.model import CommandRun
from agentflowd.ports import Site
from agentflowd.runners import build_caches, environment, programs
from agentflowd.runners.caches import Caches
from agentflowd.runners.layer_store import Need, pin
from agentflowd.runners.machine import Machine
from agentflowd.runners.network import learnt
from agentflowd.workspace import file_dates, files, objects, setup_inputs
from agentflowd.workspace.command import GitCommand, threaded
from agentflowd.workspace.layers import Draft, Label, Layer, Sources
from agentflowd.workspace.prepared_files import Tracked, is_bytecode
from agentflowd.workspace.setup_inputs import Inputs
from agentflowd.workspace.worktree import Worktree

_HISTORY = 200
_BYTES_WORTH_A_LINK = 20  # Sealing links every file of the layer again.
# Go's results of tests do not depend on what a program that they start has read.
_STARTS_PROGRAMS = ("grep", "-qE", '"os/exec"|/testscript"')


@dataclass(eq=False)
class Loan:
    """One worktree, from its checkout until its run has ended."""

    site: Site
    commit: str
    base: str
    worktree: Worktree
    caches: Caches
    seen_as: Path
    mounts: bool  # The sandbox has overlays.
    layer: Layer | None = None
    lent_ns: int = 0
    setup_seconds: float = 0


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
            with self._store.serving(need):
                loan.layer = await threaded(self._store.best)(need)
                if loan.site.policy.setup and not loan.layer:
                    failed = await self._set_up(loan, need, setup)
                if not failed:
                    await self._hand_over(loan, need)
        loan.lent_ns = time.time_ns()
        return failed

    async def seal_caches(self, loan: Loan) -> None:
        """After `verify` has passed. It only saves time, so a failure is no fault of the run's."""
        with suppress(OSError):
            await self._seal_caches(loan)
        self._machine.tend_layers()

    async def _set_up(
        self, loan: Loan, need: Need, setup: Callable[[], Awaitable[CommandRun]]
    ) -> CommandRun | None:
        began = time.monotonic()
        try:
            async with self._machine.setting_up.setdefault(need.recipe, anyio.Lock()):
                # The one that it waited for may have had the same inputs.
                if layer := await threaded(self._store.best)(need):
                    loan.layer = layer
                    return None
                seed = await threaded(self._store.seed)(need)
                draft = await self._begin_setup(loan, need, seed)
                try:
                    run = await setup()
                    await self._end_setup(loan, need, seed, draft, passed=run.passed)
                finally:
                    if not loan.layer:
                        pin(loan.worktree.pin, None)
                        self._machine.soon(lambda: threaded(files.remove)(draft.path))
                self._machine.tend_layers()
                return None if run.passed else run.model_copy(update={"ending": "setup-failed"})
        finally:
            loan.setup_seconds = time.monotonic() - began

    @threaded
    def _need_if_any(self, loan: Loan) -> Need | None:
        if loan.site.policy.setup or self._store.has_any(loan.site.git_dir):
            return self._need(loan)
        _borrow(loan, None, Tracked(()))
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
        )

    def _trees_before(self, commit: str) -> frozenset[str]:
        log = ("rev-list", f"-{_HISTORY}", "--no-commit-header", "--format=%T", commit, "--")
        return frozenset(self._git(*log).line.split())

    @threaded
    def _begin_setup(self, loan: Loan, need: Need, seed: Layer | None) -> Draft:
        draft, tracked = self._store.draft(need.git_dir), Tracked(need.files)
        if seed:
            self._inherit_hosts(loan, need, seed)
            for folder in (*build_caches.FETCHED, *build_caches.BUILT):
                draft.link(seed, "caches", folder)
        _borrow(loan, draft.path, tracked)
        setup_inputs.forget_accesses(loan.worktree.path, (*tracked.files, *tracked.folders))
        return draft

    @threaded
    def _end_setup(
        self, loan: Loan, need: Need, seed: Layer | None, draft: Draft, *, passed: bool
    ) -> None:
        worktree, top, tracked = loan.worktree, loan.worktree.path, Tracked(need.files)
        inputs = None
        if not setup_inputs.used_git(top):
            inputs = setup_inputs.accessed(top, tracked.files, tracked.folders)
        worktree.undo_setup(passed=passed)
        if not passed:
            loan.caches.sweep()
            return

        def is_output(path: str) -> bool:
            """Not the bytecode of tracked files, whose times are about to change."""
            folder = f"/{path}".partition("/__pycache__")[0][1:]
            return not (is_bytecode(path) and (not folder or folder in tracked.folders))

        own = worktree.prepared.made
        made = worktree.borrower.written(tracked, own, is_output, lambda _: False)
        paths = [path for path, _ in made]
        inputs = inputs and setup_inputs.with_clones(inputs, top, tracked.files, paths)
        draft.absorb("tree", top, made, like=seed)
        draft.absorb("caches", loan.caches.path, loan.caches.written(bool, bool))
        label = self._label(loan, need, seed, draft.path.name).model_copy(
            update={"replaced": tuple(path for path in paths if path in own)}
        )
        loan.layer = self._seal_beside(loan, need, seed, draft, label, inputs)
        worktree.borrower.sweep(tracked, own)
        loan.caches.sweep()
        for borrower in (worktree.borrower, loan.caches.borrower):
            borrower.reset()

    @threaded
    def _hand_over(self, loan: Loan, need: Need) -> None:
        layer, tracked = loan.layer, Tracked(need.files)
        is_cold = not (layer and layer.label.is_warm)
        if is_cold and (seed := self._store.seed(need)) and seed.label.is_warm:
            loan.layer = layer = self._warmed(loan, need, seed)
        if layer:
            self._inherit_hosts(loan, need, layer)
            if file_dates.align(loan.worktree.path, need.files, layer):
                loan.worktree.refresh()
            loan.worktree.give_up(layer.label.replaced)
        _borrow(loan, layer, tracked)

    def _warmed(self, loan: Loan, need: Need, seed: Layer) -> Layer:
        """The loan's layer, with the build caches of one that was made for another `setup`."""
        draft, old = self._store.draft(need.git_dir), loan.layer
        label = self._label(loan, need, seed, "")
        if old:
            _link_whole(draft, old, Tracked(need.files))
            label = old.label.model_copy(update={"tree": need.tree, "is_owners": False})
        for folder in build_caches.BUILT + (() if old else build_caches.FETCHED):
            draft.link(seed, "caches", folder)
        return self._seal_beside(
            loan, need, seed, draft, label, old.sources.inputs if old else None
        )

    def _seal_beside(
        self,
        loan: Loan,
        need: Need,
        seed: Layer | None,
        draft: Draft,
        label: Label,
        inputs: Inputs | None,
    ) -> Layer:
        """The draft has the seed's caches, and now gets those from its worktree."""
        top, tracked, built = loan.worktree.path, Tracked(need.files), []
        if seed and seed.label.place == need.place and seed.label.built:
            file_dates.align(top, need.files, seed)
            loan.worktree.refresh()
            for path in seed.label.built:
                has_place = "/" not in path or os.path.dirname(path) in tracked.folders
                if has_place and not os.path.lexists(draft.path / "tree" / path):
                    draft.link(seed, "tree", path)
                    built.append(path)
        if seed:
            taken = {"writer": seed.label.writer, "is_warm": seed.label.is_warm, "era": need.era}
            label = label.model_copy(update=taken | {"built": tuple(built)})
        dates = file_dates.noted(top, need.files, time.time_ns())
        return self._store.seal(
            draft, need, label, Sources(files=need.files, dates=dates, inputs=inputs)
        )

    @threaded
    def _seal_caches(self, loan: Loan) -> None:
        worktree, old, tracked = loan.worktree, loan.layer, loan.worktree.tracked()
        judge = build_caches.InWorktree(worktree.path, worktree.prepared.lent)
        found = worktree.borrower.written(
            tracked, worktree.prepared.made, judge.takes, judge.enters
        )
        in_tree = [each for each in found if judge.is_sound(each.path)]
        in_caches = loan.caches.written(build_caches.is_shared, build_caches.leads_to_shared)
        size = sum(status.st_size for _, status in (*in_tree, *in_caches) if status)
        if size <= (old.label.entries * _BYTES_WORTH_A_LINK if old and old.label.is_warm else 0):
            return
        need = self._need(loan)
        draft = self._store.draft(need.git_dir)
        try:
            if old:
                _link_whole(draft, old, tracked)
            draft.absorb("tree", worktree.path, in_tree)
            draft.absorb("caches", loan.caches.path, in_caches)
            self._expire_go_results(draft, loan.commit)
        except OSError:
            files.remove(draft.path)
            raise
        label = self._label(loan, need, old, old.label.setup if old else "")
        built = judge.among_tracked((path for path, _ in in_tree), tracked)
        facts = {
            "writer": "" if label.is_owners else need.tree,
            "is_warm": True,
            "built": tuple(built.union(old.label.built if old else ())),
            "replaced": old.label.replaced if old else (),
        }
        dates = file_dates.noted(worktree.path, need.files, loan.lent_ns)
        sources = Sources(files=need.files, dates=dates, inputs=old.sources.inputs if old else None)
        self._store.seal(draft, need, label.model_copy(update=facts), sources)

    def _expire_go_results(self, draft: Draft, commit: str) -> None:
        """As `go clean -testcache` does."""
        if files.is_direct(draft.path / "caches", note := "go-build/testexpire.txt"):
            place, search = draft.path / "caches" / note, (commit, "--", "*test*.go")
            if (
                place.parent.is_dir()
                and not self._git(*_STARTS_PROGRAMS, *search, ok=(0, 1)).status
            ):
                files.remove(place)
                place.write_text(f"{time.time_ns()}\n")

    def _label(self, loan: Loan, need: Need, source: Layer | None, setup: str) -> Label:
        is_owners = not source or source.label.writer in ("", *need.accepted)
        return Label(
            recipe=need.recipe,
            place=need.place,
            setup=setup,
            tree=need.tree,
            is_owners=is_owners and loan.commit == loan.site.base,
            era=need.era,
            hosts=learnt.read(self._machine.home, loan.site),
        )

    def _inherit_hosts(self, loan: Loan, need: Need, layer: Layer) -> None:
        if loan.commit == loan.site.base and layer.label.recipe == need.recipe:
            learnt.add(self._machine.home, loan.site, layer.label.hosts)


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


def _hidden(layer: Layer, tracked: Tracked) -> list[str]:
    """The layer's folders that the commit has deleted. Python would still import them."""
    gone = Tracked(layer.sources.files).folders - tracked.folders
    outermost = (folder for folder in gone if os.path.dirname(folder) not in gone)
    return [folder for folder in outermost if os.path.lexists(layer.path / "tree" / folder)]


def _link_whole(draft: Draft, layer: Layer, tracked: Tracked) -> None:
    draft.link(layer, "tree")
    draft.link(layer, "caches")
    for folder in _hidden(layer, tracked):
        files.remove(draft.path / "tree" / folder)


def _borrow(loan: Loan, layer: Layer | Path | None, tracked: Tracked) -> None:
    path = layer.path if isinstance(layer, Layer) else layer
    hidden = _hidden(layer, tracked) if isinstance(layer, Layer) else []
    pin(loan.worktree.pin, path)
    tree, caches, copied = loan.worktree.borrower, loan.caches.borrower, not loan.mounts and path
    tree.copy(copied / "tree" if copied else None, tracked, loan.worktree.prepared.made, hidden)
    caches.copy(copied / "caches" if copied else None, Tracked(()), (), ())
    if path and loan.mounts:
        tree.lay_over(hidden)
        caches.lay_over()
