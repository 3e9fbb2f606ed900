"""Go reuses a test's result, whatever the programs that it starts would read. This blocks."""

import time
from pathlib import Path

from agentflowd.workspace import files
from agentflowd.workspace.command import GitCommand
from agentflowd.workspace.layers import Layer
from agentflowd.workspace.setup_inputs import Listing

_NOTE = "go-build/testexpire.txt"
_STARTS_PROGRAMS = ("grep", "-qE", '"os/exec"|/testscript"')


def may_be_stale(layer: Layer, git: GitCommand, commit: str, listing: Listing) -> bool:
    """A test's program may read any file. Other code is taken not to start one on Go's sources."""
    if not (layer.path / "caches" / _NOTE).parent.is_dir():
        return False
    changed = layer.sources.files.items() ^ listing.items()
    suspects = "*test*.go" if all(path.endswith(".go") for path, _ in changed) else "*.go"
    return not git(*_STARTS_PROGRAMS, commit, "--", suspects, ok=(0, 1)).status


def expire(caches: Path) -> None:
    """As `go clean -testcache` does."""
    if files.is_direct(caches, _NOTE):
        (note := caches / _NOTE).parent.mkdir(exist_ok=True)
        files.remove(note)
        note.write_text(f"{time.time_ns()}\n")
