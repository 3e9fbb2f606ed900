"""Writes that survive a crash of the machine."""

import fcntl
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.
    else:
        os.fdatasync(descriptor)


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_path(folder.parent)


def write(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Afterwards the file is whole, old or new."""
    write_all(path.parent, {path.name: content}, mode)


def write_all(folder: Path, contents: Mapping[str, bytes], mode: int = 0o600) -> None:
    for name, content in contents.items():
        draft = folder / f".{name}.draft"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(content)
            file.flush()
            sync(file.fileno())
        draft.replace(folder / name)
    sync_path(folder)


def read(path: Path) -> bytes:
    """Empty if it was never written."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.read_bytes()
    return b""
