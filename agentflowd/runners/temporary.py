"""A run's temporary folder, on disk. Everything here blocks."""

import tempfile
from pathlib import Path

from agentflowd.workspace import files


def make(place: Path, *, short: bool) -> Path:
    """A socket's path may have about 100 bytes, so a `short` one is kept outside our folders."""
    remove(place)
    if not short:
        place.mkdir(mode=0o700, parents=True)
        return place
    place.symlink_to(Path(tempfile.mkdtemp(prefix="af", dir="/var/tmp")).resolve())
    return place.readlink()


def remove(place: Path) -> None:
    if place.is_symlink():
        files.remove(place.readlink())
    files.remove(place)
