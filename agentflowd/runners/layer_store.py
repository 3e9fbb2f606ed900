"""The sealed layers of all repositories: which one a run may have, and which are given up."""

import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import psutil

from agentflowd.core.common import digest
from agentflowd.workspace import files, setup_inputs
from agentflowd.workspace.layers import Draft, Label, Layer, Sources
from agentflowd.workspace.setup_inputs import Listing

MOST_BYTES = 20 * 10**9  # Or a tenth of the disk.
_MOST_IDLE = 6  # In each repository.
_SYNCED = "synced"


@dataclass(eq=False)
class Need:
    """What a run on one commit may be lent."""

    git_dir: str
    recipe: str
    place: str
    tree: str
    files: Listing
    era: str  # Ends when the owner has work taken out.
    accepted: Collection[str]  # The trees in the history of the approved commit.
    staged: Collection[str]  # The trees that were the staging tip.
    since_ns: int  # The owner has mended something since, so what was begun earlier is made anew.
    asked_ns: int
    held: list[Layer] = field(default_factory=list)
    drafts: list[Path] = field(default_factory=list)

    def unaccepted(self, *trees: str) -> str:
        """The first that has workers' code."""
        return next((tree for tree in trees if tree and tree not in self.accepted), "")

    def trusts(self, label: Label, tree: str) -> bool:
        return tree in self.accepted or (label.era == self.era and tree in self.staged)

    def may_have(self, layer: Layer) -> bool:
        label = layer.label
        is_own = (label.writer, label.era) == (self.tree, self.era)
        return (
            label.recipe == self.recipe
            and label.begun_ns >= self.since_ns
            and (not label.writer or is_own or self.trusts(label, label.writer))
            and not (label.setup and self._has_other_inputs(layer.sources))
        )

    def may_build_on(self, label: Label) -> bool:
        """Only there has no code run that a worker wrote, and that has not landed."""
        trees = filter(None, (label.tree, label.writer))
        return label.is_owners or all(self.trusts(label, tree) for tree in trees)

    def _has_other_inputs(self, sources: Sources) -> bool:
        return setup_inputs.are_changed(sources.inputs, sources.files, self.files)


class LayerStore:
    """Its calls block."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._removing = threading.Lock()
        self._needs: set[Need] = set()
        self._outdated: set[Layer] = set()

    def has_any(self, git_dir: str) -> bool:
        with self._lock:
            return bool(self._of(git_dir))

    @contextmanager
    def serving(self, need: Need) -> Iterator[None]:
        """Meanwhile, no layer or draft that it was given is removed. This does not block."""
        self._needs.add(need)
        try:
            yield
        finally:
            self._needs.discard(need)

    def best(self, need: Need) -> Layer | None:
        with self._lock:
            layers = self._of(need.git_dir)
            layers.sort(
                key=lambda layer: (layer.label.writer != need.tree, not layer.label.is_warm)
            )
            if found := next(filter(need.may_have, layers), None):
                need.held.append(found)
                self._layers[found] = time.time()
                if found.label.is_warm and need.may_build_on(found.label):
                    self._outdated.update(each for each in layers if _replaces(found, each))
            return found

    def seed(self, need: Need) -> Layer | None:
        """The one from which a new layer takes its caches."""
        with self._lock:
            layers = (each for each in self._of(need.git_dir) if need.may_build_on(each.label))
            found = max(layers, key=lambda layer: layer.label.is_warm, default=None)
            need.held += filter(None, [found])
            return found

    def draft(self, need: Need) -> Draft:
        """Unless it is sealed, a later `trim` removes it."""
        with self._lock:
            need.drafts.append(path := self._folder / _key(need.git_dir) / uuid.uuid4().hex[:12])
        return Draft(path)

    def room(self) -> int:
        return min(MOST_BYTES, shutil.disk_usage(self._folder.parent).total // 10)

    def seal(self, draft: Draft, need: Need, label: Label, sources: Sources) -> Layer:
        facts = {"entries": draft.entries, "size": draft.size, "boot": psutil.boot_time()}
        layer = Layer(draft.path, label.model_copy(update=facts | {"sealed_ns": time.time_ns()}))
        (draft.path / "sources").write_text(json.dumps(dict(sources)))
        (draft.path / "label.new").write_text(json.dumps(dict(layer.label)))
        (draft.path / "label.new").rename(draft.path / "label")  # On a full disk it stays a draft.
        with self._lock:
            need.held.append(layer)
            self._layers[layer] = time.time()
        return layer

    def unsynced(self) -> list[Path]:
        """A layer outlasts a reboot only if this file was made after a `sync`."""
        with self._lock:
            return [mark for each in self._layers if not (mark := each.path / _SYNCED).exists()]

    def trim(self, repositories: Collection[str] | None = None) -> None:
        """Remove what is outdated or too much, and all that is not of these repositories."""
        with self._removing:
            with self._lock:
                self._give_up(None if repositories is None else set(map(_key, repositories)))
                drafts = {path for need in list(self._needs) for path in need.drafts}
                others = set(self._folder.glob("*/*")) - drafts
                doomed = [x for x in others if not ((x / "label").exists() or _is_pinned(x))]
            for path in doomed:
                files.remove(path)

    def _give_up(self, kept: set[str] | None) -> None:
        held = {layer for need in list(self._needs) for layer in need.held}
        idle = [each for each in self._layers if each not in held and not _is_pinned(each.path)]
        room, counts = self.room(), dict[str, int]()
        for layer in sorted(idle, key=self._layers.__getitem__, reverse=True):
            key, is_first = layer.path.parent.name, not counts
            is_spare = counts.get(key, 0) >= _MOST_IDLE or (
                layer.label.size > room and not is_first
            )
            if is_spare or layer in self._outdated or not (kept is None or key in kept):
                del self._layers[layer]
                self._outdated.discard(layer)
                (layer.path / "label").unlink(missing_ok=True)
            else:
                counts[key], room = counts.get(key, 0) + 1, room - layer.label.size

    def _of(self, git_dir: str) -> list[Layer]:
        """The newest first."""
        key = _key(git_dir)
        found = [each for each in self._layers if each.path.parent.name == key]
        return sorted((each for each in found if each.path.is_dir()), key=_age)

    @cached_property
    def _layers(self) -> dict[Layer, float]:
        """Each with the time of its last use."""
        found = {}
        for path in self._folder.glob("*/*"):
            with suppress(OSError, ValueError):
                label = Label(**json.loads((path / "label").read_bytes()))
                if abs(label.boot - psutil.boot_time()) < 2 or (path / _SYNCED).exists():
                    found[Layer(path, label)] = label.sealed_ns / 1e9
                    continue
            with suppress(OSError):
                (path / "label").unlink()
        return found


def pin(link: Path, layer: Path | None) -> None:
    """While the link leads to the layer, that stays: a worker may outlive the daemon on it."""
    if (link.readlink() if link.is_symlink() else None) != layer:
        link.unlink(missing_ok=True)
        if layer:
            link.symlink_to(layer)
            with suppress(FileExistsError):
                (layer / f"pin-{digest(bytes(link))[-12:]}").symlink_to(link)


def _is_pinned(layer: Path) -> bool:
    """Pins that have lapsed are removed, so nobody may be about to pin it."""
    with suppress(OSError):
        for each in (layer / name for name in os.listdir(layer) if name.startswith("pin-")):
            if os.path.realpath(each) == os.path.realpath(layer):
                return True
            each.unlink(missing_ok=True)
    return False


def _replaces(new: Layer, old: Layer) -> bool:
    """The owner's own stays, for a later root that has none of this one's work."""
    ours, theirs = new.label, old.label
    is_same = (ours.recipe, ours.setup) == (theirs.recipe, theirs.setup)
    is_kept = theirs.is_owners and not ours.is_owners
    return is_same and theirs.sealed_ns < ours.sealed_ns and not is_kept


def _age(layer: Layer) -> int:
    return -layer.label.sealed_ns


def _key(git_dir: str) -> str:
    return digest(os.fsencode(git_dir))[-12:]
