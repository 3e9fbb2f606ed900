"""Learns each test's outcome from the runners that a command starts, however deep."""

from pathlib import Path

from agentflowd.core.model.facts import Outcomes
from agentflowd.counting import cargo, go, junit, lines, maven, reports, untrusted
from agentflowd.counting.hooking import prepare, prepared_at
from agentflowd.counting.tally import Tally

__all__ = ["prepare", "read"]

_READERS = {
    ".lines": lines.read,
    ".go": go.read,
    ".cargo": cargo.read_build,
    ".libtest": cargo.read_program,
    ".maven": maven.read,
}


def read(folder: Path, worktree: Path, seen_as: Path) -> Outcomes | None:
    """What the run that `prepare` was called for tested. None: no known runner ran tests.

    Call it when the run's processes have ended, and before the worktree is swept.
    """
    tally = Tally(seen_as, worktree)
    suffixes = set()
    try:
        for suffix, text in untrusted.logs(folder, _READERS):
            tally.add(_READERS[suffix](text))
            suffixes.add(suffix)
    except untrusted.TooLarge:
        return None  # A part would read as if the other tests were gone.
    if (start := prepared_at(folder)) is None:
        return None
    # A runner that was heard may have written the same tests to a report of its own.
    heard = bool(suffixes - {".maven"}) and bool(tally.results)
    search, allowance = reports.Search(worktree, start), untrusted.Allowance()
    try:
        modules = search.modules(saw_maven=".maven" in suffixes)
        for module, path in search.reports(modules, jvm_only=heard):
            tally.add(junit.read(module, allowance.read(worktree / path) or b""))
    except (untrusted.TooLarge, RecursionError):
        return None
    return tally.outcomes()
