"""Finds the repository that holds one of the owner's folders, as git would, but with no process."""

import os
from typing import NamedTuple


class Location(NamedTuple):
    top: str
    own: str  # The checkout's git directory, with its HEAD and index.
    common: str


def discover(folder: str) -> Location | None:
    try:
        top = os.path.realpath(folder, strict=True)
        while not (own := _git_dir_at(top)):
            if top == (top := os.path.dirname(top)):
                return None
        pointer = f"{own}/commondir"
        return Location(top, own, _follow(own, pointer) if os.path.isfile(pointer) else own)
    except (OSError, ValueError):
        return None


def is_repository(git_dir: str) -> bool:
    return os.path.isfile(f"{git_dir}/HEAD")


def _git_dir_at(top: str) -> str | None:
    mark = os.path.join(top, ".git")
    if os.path.isfile(mark):
        return _follow(top, mark)
    return os.path.realpath(mark) if is_repository(mark) else None


def _follow(start: str, pointer: str) -> str:
    with open(pointer, "rb") as file:
        target = os.fsdecode(file.read(8192)).removeprefix("gitdir: ").rstrip("\r\n")
    return os.path.realpath(os.path.join(start, target), strict=True)
