"""Makes a layer for one loan: of what `setup` left, of another's caches, or of `verify`'s.

Everything here blocks, and is called while the store serves the need.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from agentflowd.runners import build_caches, go_results
from agentflowd.runners.layer_loan import Loan, deleted_folders
from agentflowd.runners.layer_store import Need
from agentflowd.runners.machine import Machine
from agentflowd.runners.network import learnt
from agentflowd.runners.sandbox import repository
from agentflowd.workspace import file_dates, files, setup_inputs
from agentflowd.workspace.command import GitCommand
from agentflowd.workspace.layers import Draft, Label, Layer, Sources
from agentflowd.workspace.prepared_files import Tracked, is_bytecode
from agentflowd.workspace.setup_inputs import Inputs, Marks

_BYTES_WORTH_A_LINK = 20  # Sealing links every file of the layer again.

_Facts = Mapping[str, object]  # Fields of a label.


class Begun(NamedTuple):
    seed: Layer | None
    draft: Draft
    marks: Marks


@dataclass
class LayerMaker:
    machine: Machine
    git: GitCommand
    loan: Loan
    need: Need

    def begin_setup(self) -> Begun:
        loan, tracked, store = self.loan, self._tracked, self.machine.layers
        top, seed, draft = loan.worktree.path, store.seed(self.need), store.draft(self.need)
        if seed:
            self.inherit_hosts(seed)
            self._take_caches(draft, seed, build_caches.FETCHED + build_caches.BUILT)
        loan.borrow(draft.path, tracked)
        if loan.seen_as != top:  # Not by a mount: its own access time tells whether git was used.
            (top / ".git").write_bytes(repository.pointer(top))
        marks = setup_inputs.forget_accesses(top, (*tracked.files, *tracked.folders))
        return Begun(seed, draft, marks)

    def end_setup(self, begun: Begun, *, passed: bool) -> Layer | None:
        (seed, draft, marks), loan, tracked = begun, self.loan, self._tracked
        worktree, top = loan.worktree, loan.worktree.path
        inputs = setup_inputs.accessed(top, marks, tracked)
        worktree.undo_setup(passed=passed)
        if not passed:
            loan.caches.sweep()
            return None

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
        worktree.borrower.sweep(tracked, own)
        if not all(os.path.lexists(f"{top}/{path}") for path in tracked.files):
            worktree.undo_setup(passed=True)  # They had a second link, or a mode unseen by git.
        loan.caches.sweep()
        for borrower in (worktree.borrower, loan.caches.borrower):
            borrower.reset()
        facts = {"setup": draft.path.name, "replaced": tuple(p for p in paths if p in own)}
        return self._seal_beside(seed, draft, facts, inputs)

    def warmed(self, seed: Layer) -> Layer:
        """The loan's layer, with the build caches of one that was made for another `setup`."""
        draft, old = self._draft_of_lent(), self.loan.layer
        self._take_caches(draft, seed, build_caches.BUILT + (() if old else build_caches.FETCHED))
        facts = _of_setup(old) | ({"hosts": old.label.hosts} if old else {})
        return self._seal_beside(seed, draft, facts, old.sources.inputs if old else None)

    def seal_caches(self) -> None:
        loan, need, tracked = self.loan, self.need, self._tracked
        worktree, old = loan.worktree, loan.layer
        judge = build_caches.InWorktree(worktree.path, worktree.prepared.lent)
        found = worktree.borrower.written(
            tracked, worktree.prepared.made, judge.takes, judge.enters
        )
        in_tree = [each for each in found if judge.is_sound(each.path)]
        in_caches = loan.caches.written(build_caches.is_shared, build_caches.leads_to_shared)
        size = sum(status.st_size for _, status in (*in_tree, *in_caches) if status)
        if size <= (old.label.entries * _BYTES_WORTH_A_LINK if old and old.label.is_warm else 0):
            return
        if size + (old.label.size if old else 0) > self.machine.layers.room():
            return  # Caches only grow, and a layer in use is never removed.
        draft = self._draft_of_lent()
        draft.absorb("tree", worktree.path, in_tree)
        draft.absorb("caches", loan.caches.path, in_caches)
        built = judge.among_tracked((path for path, _ in in_tree), tracked)
        built.update(old.label.built if old else ())
        writer = need.unaccepted(need.tree, old.label.writer if old else "")
        label = self._label(writer, _of_setup(old) | {"is_warm": True, "built": tuple(built)})
        self._seal(draft, label, old.sources.inputs if old else None, loan.lent_ns)

    def inherit_hosts(self, layer: Layer) -> None:
        site = self.loan.site
        if self.loan.commit == site.base and layer.label.recipe == self.need.recipe:
            learnt.add(self.machine.home, site, layer.label.hosts)

    @cached_property
    def _tracked(self) -> Tracked:
        return Tracked(self.need.files)

    def _draft_of_lent(self) -> Draft:
        draft = self.machine.layers.draft(self.need)
        if layer := self.loan.layer:
            draft.link(layer, "tree")
            draft.link(layer, "caches")
            for folder in deleted_folders(layer, self._tracked):
                files.remove(draft.path / "tree" / folder)
        return draft

    def _take_caches(self, draft: Draft, seed: Layer, folders: tuple[str, ...]) -> None:
        for folder in folders:
            draft.link(seed, "caches", folder)
        if seed.label.begun_ns < self.need.since_ns or go_results.may_be_stale(
            seed, self.git, self.loan.commit, self.need.files
        ):
            go_results.expire(draft.path / "caches")

    def _seal_beside(
        self, seed: Layer | None, draft: Draft, facts: _Facts, inputs: Inputs | None
    ) -> Layer:
        """The draft has the seed's caches, and now gets those from its worktree."""
        need, worktree, built, writer = self.need, self.loan.worktree, [], ""
        if seed and seed.label.place == need.place and seed.label.built:
            file_dates.align(worktree.path, need.files, seed)
            worktree.refresh()
            for path in seed.label.built:
                has_place = "/" not in path or os.path.dirname(path) in self._tracked.folders
                if has_place and not os.path.lexists(draft.path / "tree" / path):
                    draft.link(seed, "tree", path)
                    built.append(path)
        if seed and not seed.label.is_owners:  # Its `setup` may have run workers' code too.
            writer = need.unaccepted(seed.label.tree, seed.label.writer)
        taken = {"is_warm": bool(seed and seed.label.is_warm), "built": tuple(built)}
        return self._seal(draft, self._label(writer, {**facts, **taken}), inputs, time.time_ns())

    def _label(self, writer: str, facts: _Facts) -> Label:
        need, site = self.need, self.loan.site
        return Label(
            recipe=need.recipe,
            place=need.place,
            setup="",
            tree=need.tree,
            is_owners=not writer and self.loan.commit == site.base,
            writer=writer,
            era=need.era,
            hosts=learnt.read(self.machine.home, site),
            begun_ns=need.asked_ns,
        ).model_copy(update=facts)

    def _seal(self, draft: Draft, label: Label, inputs: Inputs | None, dated_ns: int) -> Layer:
        dates = file_dates.noted(self.loan.worktree.path, self.need.files, dated_ns)
        sources = Sources(files=self.need.files, dates=dates, inputs=inputs)
        return self.machine.layers.seal(draft, self.need, label, sources)


def _of_setup(layer: Layer | None) -> dict[str, object]:
    """What a later layer with the same run of `setup` keeps of its label."""
    return layer.label.model_dump(include={"setup", "replaced", "begun_ns"}) if layer else {}
