"""What a run borrows from the owner's checkout, and how a path there comes to mean the worktree.

Everything here blocks, and no process may be using the worktree meanwhile.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agentflowd.ports import Site
from agentflowd.runners.sandbox.access import Access, Level, within
from agentflowd.runners.sandbox.openings import openings
from agentflowd.runners.wrapper.order import put
from agentflowd.workspace import files
from agentflowd.workspace.command import GitCommand, fields
from agentflowd.workspace.prepared_files import Tracked

ENVIRONMENT = re.compile(r"/(\.?venv|node_modules)(/|$)")
_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "requirements.txt")
_TOOL_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")  # In node_modules.
# A command that makes its own environment would stumble over one that is read-only.
_INSTALLS = re.compile(
    r"\b(?:npm|pnpm|yarn|bun|pip3?|poetry|pdm)\s+(?:ci|i|install|sync)\b|-m\s+venv\b|\buv\s+venv\b"
)


def environments(site: Site, command: str = "") -> list[str]:
    """The checkout's own, by their paths in it. With a `setup`, a worktree makes its own."""
    if site.policy.setup or _INSTALLS.search(f"{site.policy.verify} {command}"):
        return []
    top = site.checkout
    active = (os.path.dirname(p) for p in site.path.split(os.pathsep) if p.startswith(f"{top}/"))
    folders, tracked = _folders(site.git_dir, site.base)
    usual = (os.path.join(top, folder, name) for folder in folders for name in (".venv", "venv"))
    found = {path for path in (*usual, *active) if os.path.isfile(f"{path}/pyvenv.cfg")}
    found |= set(filter(os.path.isdir, (os.path.join(top, f, "node_modules") for f in folders)))
    return sorted({os.path.relpath(path, top) for path in found - {top}} - tracked)


@lru_cache(maxsize=64)
def _folders(git_dir: str, commit: str) -> tuple[set[str], set[str]]:
    """Those that hold a project, and all."""
    listed = GitCommand.for_objects(git_dir)("ls-tree", "-rz", "--name-only", commit).stdout
    paths = list(map(os.fsdecode, fields(listed)))
    projects = {folder for folder, name in map(os.path.split, paths) if name in _MANIFESTS}
    return {"", *projects}, Tracked(paths).folders


class Loans:
    """Each leaves a stand-in in the worktree, which is no part of the work."""

    def __init__(self, worktree: Path) -> None:
        self._worktree = worktree
        self._record = worktree.with_name(f"{worktree.name}.lent")
        self.may_be_out = True  # An earlier daemon's may be.

    def lend(
        self, access: Access, site: Site, lent: Mapping[str, Level], scratch: Path | None
    ) -> None:
        """By mounts if there is a `scratch` folder for the tools' caches, and else by links.

        What the worktree has itself is never covered, or checks would test the owner's files.
        """
        self.take_back()
        free = [
            path
            for path in sorted(lent)
            if files.is_direct(self._worktree, path) and not os.path.lexists(self._worktree / path)
        ]
        if free:
            self.may_be_out = True
            put(str(self._record.parent), self._record.name, json.dumps(free).encode())
        for number, path in enumerate(free):
            source, stand_in = Path(site.checkout, path), self._worktree / path
            is_inner = any(within(path, outer) for outer in free[:number])
            if not is_inner:
                stand_in.parent.mkdir(parents=True, exist_ok=True)
            if scratch is None:
                access.grant(lent[path], source)
                if not is_inner:
                    _link(source, stand_in, whole=lent[path] != "read")
                continue
            if not is_inner:
                stand_in.mkdir() if source.is_dir() else stand_in.touch()
            access.place(lent[path], source.resolve(), str(source))
            for name in _TOOL_CACHES if source.name == "node_modules" else ():
                if (source / name).is_dir():
                    (private := scratch / f"lent-{number}{name}").mkdir()
                    access.place("write", private, f"{source}/{name}")

    def take_back(self) -> None:
        if not self.may_be_out:
            return
        with suppress(FileNotFoundError, ValueError):
            for path in json.loads(self._record.read_bytes()):
                if files.is_direct(self._worktree, path):
                    files.remove(self._worktree / path)
            self._record.unlink()
        self.may_be_out = False

    def make_room(self, paths: Iterable[str]) -> None:
        """For a reviewer, whose program must not come from the work that it judges."""
        for path in paths:
            if files.is_direct(self._worktree, path):
                files.remove(self._worktree / path)

    def link_siblings(self, site: Site) -> None:
        """So that `../lib` leads from the worktree to the folder that the policy opens."""
        outer = os.path.dirname(site.checkout)
        for opening in openings(site):
            path = os.path.normpath(opening.written)
            if path.startswith(f"{outer}/") and not within(path, site.checkout):
                name = path.removeprefix(f"{outer}/").partition("/")[0]
                if not name.partition(".")[0].isdigit():  # Those are the worktrees' names.
                    with suppress(FileExistsError):
                        self._worktree.with_name(name).symlink_to(f"{outer}/{name}")


def copy_build_folders(access: Access, site: Site, scratch: Path) -> None:
    """Setuptools writes in each project that it installs, even in one that is only `readable`."""
    for top in (Path(each.path) for each in openings(site) if each.level == "read"):
        if records := [*top.glob("*.egg-info"), *top.glob("src/*.egg-info")]:
            for folder in (*records, *top.glob("build/lib"), *top.glob("build/bdist.*")):
                if access.is_own(str(folder)) and folder.is_dir() and folder == folder.resolve():
                    copy = tempfile.mkdtemp(dir=scratch)
                    shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
                    access.place("write", copy, str(folder))


def _link(source: Path, stand_in: Path, *, whole: bool) -> None:
    """A relative link is made anew, so that a workspace's packages are the worktree's."""
    if whole or not source.is_dir():
        stand_in.symlink_to(source)
        return
    stand_in.mkdir()
    for entry in source.iterdir():
        if entry.is_symlink():
            (stand_in / entry.name).symlink_to(entry.readlink())
        elif entry.name not in _TOOL_CACHES:
            _link(entry, stand_in / entry.name, whole=not entry.name.startswith(("@", ".bin")))


def moved(env: Mapping[str, str], site: Site, worktree: Path) -> dict[str, str]:
    """The variables, for a run that does not see the worktree at the checkout's path."""
    inside = re.compile(rf"(?<![\w./-]){re.escape(site.checkout)}(?![^/:\s'\"])")
    if sources := list(_editable_sources(site)):
        env = {
            **env,
            "PYTHONPATH": os.pathsep.join(filter(None, (env.get("PYTHONPATH"), *sources))),
        }
    return {name: inside.sub(lambda _: str(worktree), value) for name, value in env.items()}


def _editable_sources(site: Site) -> Iterator[str]:
    """The checkout's folders from which an environment imports."""
    tops = [os.path.dirname(folder) for folder in site.path.split(os.pathsep)]
    tops += [f"{site.checkout}/{path}" for path in environments(site)]
    for top in dict.fromkeys(filter(os.path.isabs, tops)):
        for packages in Path(top).glob("lib/python3*/site-packages") if _is_python(top) else ():
            paths = _imported_from(packages, packages.stat().st_mtime_ns)
            yield from (path for path in paths if within(path, site.checkout))


def _is_python(top: str) -> bool:
    return any(os.path.exists(f"{top}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))


@lru_cache(maxsize=64)
def _imported_from(packages: Path, _changed: int) -> Iterable[str]:
    found = []
    for file in packages.glob("*.pth"):
        found += file.read_text(errors="replace").splitlines()
    for file in packages.glob("__editable__*finder.py"):  # Setuptools maps each name to its folder.
        mapping = re.findall(r"^MAPPING\b.*", file.read_text(errors="replace"), re.MULTILINE)
        found += map(os.path.dirname, re.findall(r"'(/[^']+)'", "".join(mapping)))
    return tuple(dict.fromkeys(found))
