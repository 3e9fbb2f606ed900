"""One worktree's use of a layer, from its checkout until its run has ended. Its calls block."""

import os
from dataclasses import dataclass
from pathlib import Path

from agentflowd.ports import Site
from agentflowd.runners.caches import Caches
from agentflowd.runners.layer_store import Need, pin
from agentflowd.workspace import files
from agentflowd.workspace.layers import Layer
from agentflowd.workspace.prepared_files import Tracked
from agentflowd.workspace.worktree import Worktree


@dataclass(eq=False)
class Loan:
    site: Site
    commit: str
    base: str
    worktree: Worktree
    caches: Caches
    seen_as: Path
    mounts: bool  # The sandbox has overlays.
    need: Need | None = None  # As it was before the run.
    layer: Layer | None = None
    lent_ns: int = 0
    setup_seconds: float = 0

    def borrow(self, layer: Layer | Path | None, tracked: Tracked) -> None:
        """A path is a draft's."""
        path = layer.path if isinstance(layer, Layer) else layer
        hidden = deleted_folders(layer, tracked) if isinstance(layer, Layer) else []
        pin(self.worktree.pin, path)
        tree, caches = self.worktree.borrower, self.caches.borrower
        copied = None if self.mounts else path
        tree.copy(copied and copied / "tree", tracked, self.worktree.prepared.made, hidden)
        caches.copy(copied and copied / "caches", Tracked(()), (), ())
        if path and self.mounts:
            tree.lay_over(hidden)
            caches.lay_over()


def deleted_folders(layer: Layer, tracked: Tracked) -> list[str]:
    """The layer's folders that the commit has deleted. Python would still import them."""
    top, gone = layer.path / "tree", Tracked(layer.sources.files).folders - tracked.folders
    outermost = (folder for folder in gone if os.path.dirname(folder) not in gone)
    return [f for f in outermost if os.path.lexists(top / f) and files.is_direct(top, f)]
