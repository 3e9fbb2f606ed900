"""Learns each test's outcome from the runners that a command starts, however deep."""

from collections.abc import Collection
from pathlib import Path

from agentflowd.core.facts import Outcomes
from agentflowd.counting import cargo, go, lines, untrusted
from agentflowd.counting.hooking import prepare
from agentflowd.counting.tally import Tally

__all__ = ["prepare", "read"]

_READERS = {
    ".lines": lines.read,
    ".go": go.read,
    ".cargo": cargo.read_build,
    ".libtest": cargo.read_program,
}


def read(
    folder: Path, worktree: Path, seen_as: Path, tracked: Collection[str] | None = None
) -> Outcomes | None:
    """What the run that `prepare` was called for tested. None: no known runner ran tests.

    Call it when the run's processes have ended, and before the worktree is swept.
    `tracked` has the commit's paths, of which none is a report of this run.
    """
    tally = Tally(seen_as, worktree)
    try:
        for suffix, text in untrusted.logs(folder, _READERS):
            tally.add(_READERS[suffix](text))
    except untrusted.TooLarge:
        return None  # A part would read as if the other tests were gone.
    return tally.outcomes()
