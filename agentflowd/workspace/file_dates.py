"""Build tools trust a file's time, so a worktree's must agree with the caches that it borrows.

Cargo and make rebuild what is older than its source. Python, mypy and Go compare a source's time
and size with those that they noted, Python by the second. Everything here blocks.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentflowd.workspace.layers import Layer
from agentflowd.workspace.prepared_files import Tracked
from agentflowd.workspace.setup_inputs import Listing

_SECOND = 10**9


def align(top: Path, listing: Listing, layer: Layer) -> bool:
    """A file that the layer knows gets the time that it knows, and any other a later one.

    Says whether a time was changed.
    """
    known, dates, sealed = layer.sources.files, layer.sources.dates, layer.label.sealed_ns
    touched = False
    for path, content in listing.items():
        with suppress(OSError):
            date = wanted = os.lstat(place := f"{top}/{path}").st_mtime_ns
            if known.get(path) == content and path in dates:
                wanted = dates[path]
            else:
                noted = dates.get(path, sealed if path in known else 0)
                if date <= sealed or date < _next_second(noted):
                    wanted = max(time.time_ns(), _next_second(noted))
            if wanted != date:
                os.utime(place, ns=(wanted, wanted), follow_symlinks=False)
                touched = True
    if deleted := known.keys() - listing.keys():  # Only its folder tells of a deletion.
        for folder in set(map(Tracked(listing).folder_above, deleted)):
            with suppress(OSError):
                os.utime(top / folder, follow_symlinks=False)
    return touched


def noted(top: Path, paths: Iterable[str], before_ns: int) -> dict[str, int]:
    """The times of those that have not changed since."""
    found = {}
    for path in paths:
        with suppress(OSError):
            if (status := os.lstat(f"{top}/{path}")).st_ctime_ns <= before_ns:
                found[path] = status.st_mtime_ns
    return found


def _next_second(date: int) -> int:
    return (date // _SECOND + 1) * _SECOND
