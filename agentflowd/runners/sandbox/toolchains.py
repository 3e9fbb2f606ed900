"""Finds what the programs on a PATH need, and leaves out the credentials that lie beside it.

A program needs the parts of its installation that hold code, and the programs that it starts:
the target of a link, a script's interpreter, a virtual environment's base.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from agentflowd.runners.sandbox.access import TMP, Access, resolve, within

# Always shown, so there is nothing to look for.
_SYSTEM = re.compile(r"/(usr/)?(s?bin|lib\w*|share)(/|$)|/(etc|nix|gnu)/")
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
# All that is taken from a folder that holds the owner's data as well, such as ~/.local.
_CODE = re.compile(r"s?bin|lib(32|64|exec)?|include")
_PARTS = re.compile(
    rf"{_CODE.pattern}|share|man|pyvenv\.cfg|(README|LICENSE|CHANGELOG|NOTICE|BUILD)\S*"
    r"|shims|versions?|installs|plugins|\w+env\.d|completions|tools"  # Version managers
    r"|condabin|conda-meta|envs|compiler_compat|[\w-]+-conda-[\w-]+|Cellar|opt|Library"
    r"|boot|init\.d|jre|jmods|legal|release|gems|specifications|extensions"  # Java's and Ruby's
)
_BESIDE_LIB = ("etc", "ssl", "conf")  # With no `lib`, as in a folder of dotfiles, they are data.
_WHOLE = ("pkg/tool", "bin/cache/dart-sdk")  # Go and Flutter need their sources too.
# Where credentials go within those parts, also of each version that a manager keeps.
_SETTINGS = ("etc/npmrc", "etc/conda/activate.d", "conda-meta/state", "bin/postactivate")
_VERSIONS = ("", "envs/*/", "versions/*/", "installs/*/*/")
_NAMED = re.compile(r"""(?:(?<![\w.})/-])~?|\$HOME|\$\{HOME\})/[\w.@+/-]+""")
_SCRIPT_BYTES = 2048


def on_path(folders: Iterable[str], owner: str) -> list[Access]:
    found = []
    for folder in folders:
        with suppress(OSError):
            found.append(_folder(folder, owner, _stamp(folder), _stamp(f"{folder}/..")))
    return found


def of_program(path: str, owner: str) -> Access:
    try:
        return _program(path, owner, _stamp(path))
    except OSError:
        return Access()


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def named_in(script: str, owner: str) -> list[str]:
    """The absolute paths in a shell's script."""
    return [re.sub(r"^~|^\$\{?HOME\}?", lambda _: owner, path) for path in _NAMED.findall(script)]


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns


@lru_cache(maxsize=512)
def _folder(folder: str, owner: str, *_stamps: object) -> Access:
    search = _Search(owner)
    search.folder(folder)
    return search.found


@lru_cache(maxsize=512)
def _program(path: str, owner: str, _stamp: object) -> Access:
    search = _Search(owner)
    search.program(path)
    return search.found


class _Search:
    def __init__(self, owner: str) -> None:
        self.found = Access()
        self._owner = owner
        self._seen: set[str] = set()

    def folder(self, path: str) -> None:
        real = resolve(path, self.found.links)
        is_system = _SYSTEM.match(real)
        if not is_system and not self._is_shared(real):
            self._show(real)
            self._installation(real)
        with os.scandir(real) as entries:
            for entry in entries:
                if entry.is_symlink() or (not is_system and is_program(entry.path)):
                    self.program(entry.path)
                elif entry.name.startswith(".env") and entry.is_file():
                    self.found.grant("hide", entry.path)

    def program(self, path: str) -> None:
        links: dict[str, str] = {}
        real = resolve(path, links)
        if not is_program(real):
            return
        self.found.links |= {k: v for k, v in links.items() if not _SYSTEM.match(k)}
        if os.path.basename(real) == "rustup":
            rustup = os.environ.get("RUSTUP_HOME") or f"{self._owner}/.rustup"
            self._show(*(f"{rustup}/{p}" for p in ("toolchains", "settings.toml", "update-hashes")))
        if _SYSTEM.match(real) or not self._is_new(real):
            return
        package, modules, _ = real.partition("/node_modules/")
        if modules:
            self._show(f"{package}/node_modules")
        else:
            self._installation(os.path.dirname(real))
            self._show(real)
        with suppress(OSError), open(real, "rb") as file:
            if (start := file.read(_SCRIPT_BYTES)).startswith(b"#!"):
                for named in named_in(os.fsdecode(start), self._owner):
                    self.program(named)
                    self._environment(os.path.dirname(os.path.dirname(named)))

    def _installation(self, folder: str) -> None:
        """Of the programs in this folder."""
        if not self._is_new(folder):
            return
        top, name = os.path.split(folder)
        if name == ".bin":
            self._show(top)
            return
        is_prefix = name in (*_PROGRAM_FOLDERS, "libexec")
        top = top if is_prefix else folder
        is_own = is_prefix and not self._is_shared(top)
        with suppress(OSError):
            names = os.listdir(top)
            parts = list(filter((_PARTS if is_own else _CODE).fullmatch, names))
            parts += [name for name in names if name in _BESIDE_LIB and is_own and "lib" in names]
            is_whole = (len(parts) == len(names) and "lib" in names) or any(
                os.path.isdir(f"{top}/{mark}") for mark in _WHOLE
            )
            self._show(*([top] if is_own and is_whole else (f"{top}/{part}" for part in parts)))
            for version, secret in product(_VERSIONS, _SETTINGS):
                self.found.grant("hide", *Path(top).glob(version + secret))
            self._environment(top)

    def _environment(self, top: str) -> None:
        """A virtual environment's interpreter is a link or a copy, and needs both ends."""
        with suppress(OSError), open(f"{top}/pyvenv.cfg", errors="replace") as file:
            self._installation(resolve(f"{top}/bin", self.found.links))
            self.program(f"{top}/bin/python")
            for base in re.findall(r"^home *= *(/.*)", file.read(), re.MULTILINE):
                self.program(f"{base}/python3")

    def _show(self, *paths: str) -> None:
        for path in filter(os.path.exists, paths):
            real = resolve(path, self.found.links)
            if self.found.decider(real) == "/" and not self._is_shared(real):
                self.found.levels[real] = "read"

    def _is_shared(self, folder: str) -> bool:
        """Whether it is a place for many things, which no installation has to itself."""
        owner = self._owner
        places = (f"{owner}/.local/share", f"{owner}/.config", f"{owner}/Library", TMP, "/var/tmp")
        personal = (f"{owner}/{name}" for name in ("Desktop", "Documents", "Downloads"))
        return any(within(place, folder) for place in (*places, *personal))

    def _is_new(self, path: str) -> bool:
        is_new = path not in self._seen
        self._seen.add(path)
        return is_new
