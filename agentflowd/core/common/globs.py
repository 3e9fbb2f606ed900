"""Write boundaries: globs anchored at the top of the repository.

`*` and `?` stay within one name, `**` spans folders, and a folder covers its contents. Brackets
are plain characters, since web frameworks put them in file names.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

EVERYTHING = "**"


def normalise(glob: str) -> str:
    if "\\" in glob:
        raise ValueError(f"{glob!r} has a backslash: separate folders with '/'")
    if not glob or glob.startswith("!"):
        raise ValueError(f"{glob!r} names nothing: list the paths to include")
    names = [name for name in glob.split("/") if name not in ("", ".")]
    if ".." in names:
        raise ValueError(f"{glob!r} leaves the repository: write it from the top, without '..'")
    return "/".join(names) or EVERYTHING


def covers(globs: Iterable[str], path: str) -> bool:
    return any(_pattern(glob).match(path + "/") for glob in globs)


def may_overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """Whether some path could lie within both. When in doubt, it could."""
    return _any_meet(tuple(ours), tuple(theirs))


@lru_cache(maxsize=1024)
def exclusive(writes: tuple[str, ...], shared: tuple[str, ...]) -> tuple[str, ...]:
    """The globs that can overlap another task's. Shared paths never do."""
    return tuple(g for g in writes if g not in shared and not (is_literal(g) and covers(shared, g)))


def is_literal(glob: str) -> bool:
    return "*" not in glob and "?" not in glob


@lru_cache(maxsize=4096)
def _pattern(glob: str) -> re.Pattern[str]:
    names = (
        "(?:[^/]+/)*"
        if name == "**"
        else re.sub(r"(?:\\\*)+", "[^/]*", re.escape(name)).replace(r"\?", "[^/]") + "/"
        for name in glob.split("/")
    )
    return re.compile("".join(names))


# Each transition asks again about the same waiting tasks and the same running ones.
@lru_cache(maxsize=2048)
def _any_meet(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    return any(_globs_meet(a, b) for a in ours for b in theirs)


def _globs_meet(a: str, b: str) -> bool:
    for ours, theirs in zip(a.split("/"), b.split("/"), strict=False):
        if EVERYTHING in (ours, theirs):
            return True
        if ours != theirs and not _names_meet(ours, theirs):
            return False
    return True


def _names_meet(a: str, b: str) -> bool:
    if is_literal(a):
        return not is_literal(b) and covers([b], a)
    if is_literal(b):
        return covers([a], b)
    (head_a, *_, tail_a), (head_b, *_, tail_b) = re.split("[*?]", a), re.split("[*?]", b)
    return (head_a.startswith(head_b) or head_b.startswith(head_a)) and (
        tail_a.endswith(tail_b) or tail_b.endswith(tail_a)
    )
