"""Writes that survive a crash of the machine."""

import fcntl
import os
import sys
from collections.abc import Mapping
from pathlib import Path


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.
    else:
        os.fdatasync(descriptor)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def replace(path: Path, content: bytes) -> None:
    """Afterwards the file is whole, old or new, and only its owner can read it."""
    replace_all(path.parent, {path.name: content})


def replace_all(folder: Path, contents: Mapping[str, bytes]) -> None:
    make_folder(folder)
    for name, content in contents.items():
        draft = folder / f".{name}.draft"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            sync(file.fileno())
        draft.replace(folder / name)
    sync_folder(folder)
