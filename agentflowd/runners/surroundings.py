"""Lays out what one run finds around it: its files and its variables. Everything here blocks."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from agentflowd.core.model import Route
from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.runners import caches, environment, owners_environment, programs, settings
from agentflowd.runners.caches import Caches
from agentflowd.runners.network import reach
from agentflowd.runners.network.mirrors_and_proxy import without_proxy
from agentflowd.runners.sandbox import repository, toolchains, view
from agentflowd.runners.sandbox.access import TMP, Access, Level, StrPath, within
from agentflowd.runners.sandbox.backends import Backend
from agentflowd.runners.sandbox.openings import is_ours, openings
from agentflowd.workspace.command import GitSettings

# One path for every worktree, so that what was built in one fits the others.
MOVED_CACHES = "/run/agentflow/caches"
MOVED_FILES = "/run/agentflow/checkout"

_git_settings = lru_cache(maxsize=64)(GitSettings)


@dataclass(frozen=True)
class Program:
    """Something to run, and what it gets beyond its station."""

    argv: Sequence[str]
    base: str
    passed: Sequence[str]  # The names of the variables that are passed on.
    env: Mapping[str, str] = field(default_factory=dict)
    writable: Iterable[StrPath] = ()
    readable: Iterable[StrPath] = ()
    edits: bool = True  # Whether it may write to the worktree.
    traced: bool = False  # What it reads is learnt from access times, which need a writable mount.
    words: Sequence[str] = ()  # A worker's, as its route has them. The files they name are shown.
    route: Route | None = None  # Whose provider it may reach.
    learns: bool = False  # It may reach any host.


def seen_as(home: Home, site: Site, sandbox: Backend, worktree: Path) -> Path:
    moves = sandbox.moves and not view.holds_the_home(home, site)
    return Path(site.checkout) if moves else worktree


@dataclass(frozen=True)
class Surroundings:
    home: Home
    site: Site
    sandbox: Backend
    program: Program
    worktree: Path
    caches: Caches
    tmp: Path

    def prepare(self, loans: owners_environment.Loans) -> tuple[list[str], dict[str, str], Access]:
        """The command line, the variables and the files."""
        access = self.access()
        self._lay_under(access)
        self.caches.furnish(self._home_links(access), self._settings)
        if self._moves:
            self._show_git(access)
            owners_environment.copy_build_folders(access, self.site, self.tmp)
        else:
            repository.show(access, self.site)
            loans.link_siblings(self.site)
            # Landlock cannot keep one file of a writable folder from being written.
            if self.sandbox.name != "landlock" and not self.program.traced:
                access.grant("read", self.worktree / ".git")
        if not self.program.edits:
            loans.make_room(self._environments)
        loans.lend(access, self.site, self._lent(), self.tmp if self._moves else None)
        argv = self._show_own_files(access)
        if not self._moves and owners_environment.ENVIRONMENT.search(argv[0]):
            argv[0] = argv[0].replace(f"{self.site.checkout}/", f"{self.worktree}/", 1)
        return argv, self._variables(), access

    def access(self) -> Access:
        """Without git and the loans. It changes nothing."""
        site, program = self.site, self.program
        folders, files = environment.places()
        folders += [f"{site.checkout}/{path}/bin" for path in self._environments]
        files += [str(folder) for _, folder in caches.downloads()]
        for copy in self._settings:
            files += settings.files_named(copy)
            # Cargo and Yarn look in each folder above theirs, and stop at what they cannot read.
            files += [copy.source] if copy.is_whole and not self.sandbox.moves else []
        started = [*program.argv[:1], *self._named]
        access = view.for_site(self.home, site, folders, started, [*files, *self._named])
        access.grant("read", *program.readable)
        access.grant("write", *program.writable)
        access.place("write" if program.edits else "read", self.worktree, self._seen_as)
        access.place("write", self.caches.path, self._caches_seen_as)
        access.place("write", self.tmp, self._tmp_seen_as)
        if not self._moves:  # Where the policy opens a folder above it.
            access.levels.setdefault(site.checkout, "hide")
        if self.sandbox.moves and access.level(os.path.dirname(TMP)) == "hide":
            # Or the way to whatever is shown in /tmp would be made of the run's own folders.
            for path in (*access.levels, *access.links):
                if path.startswith(f"{TMP}/") and (top := "/".join(path.split("/")[:3])) != path:
                    access.levels.setdefault(top, "hide")
        return access

    @property
    def private_home(self) -> str:
        return f"{self._caches_seen_as}/{caches.HOME}"

    def _lay_under(self, access: Access) -> None:
        if not (self.sandbox.overlays and self.caches.lent.exists()):
            return
        layer, scratch = self.caches.lent.resolve().parent, self.caches.path.parent
        # An overlay keeps no access times.
        places = {"caches": self._caches_seen_as} | (
            {} if self.program.traced else {"tree": self._seen_as}
        )
        for part, place in places.items():
            (work := scratch / f"{part}-work").mkdir(exist_ok=True)
            access.beneath[place] = f"{layer}/{part}", str(work)

    def _show_git(self, access: Access) -> None:
        repository.move(access, self.site, self.worktree.with_suffix(".gitconfig"))
        if self.program.traced:  # The worktree itself then has the right pointer.
            return
        copy = self.worktree.with_suffix(".pointer")
        if not copy.exists():
            copy.write_bytes(repository.pointer(self.worktree))
        access.place("read", copy, f"{self._seen_as}/.git")

    def _show_own_files(self, access: Access) -> list[str]:
        """A route may name a file that only the checkout has. No work can take its place."""
        argv, top = list(self.program.argv), self.site.checkout
        for path in self._named:
            if path.startswith(f"{top}/") and not owners_environment.ENVIRONMENT.search(
                path.removeprefix(top)
            ):
                place = MOVED_FILES + path.removeprefix(top) if self._moves else path
                if any(path in word for word in argv):
                    access.place("read", path, place)
                    argv = [word.replace(path, place) for word in argv]
        return argv

    def _lent(self) -> dict[str, Level]:
        """By their paths in the checkout."""
        site = self.site
        lent: dict[str, Level] = dict.fromkeys(self._environments, "read")
        for _, level, _, path in () if view.holds_the_home(self.home, site) else openings(site):
            is_plain = not within(path, f"{site.checkout}/.git") and os.path.exists(path)
            if path.startswith(f"{site.checkout}/") and is_plain:
                lent[os.path.relpath(path, site.checkout)] = level
        return lent

    def _home_links(self, access: Access) -> dict[str, str]:
        owner = view.owner_home()
        shown = (path for path, level in access.levels.items() if level != "hide")
        return {
            path.removeprefix(f"{owner}/"): path
            for path in (*shown, *access.links)
            if path.startswith(f"{owner}/")
            and not is_ours(self.home, path)
            and not within(path, self._seen_as)
        }

    def _variables(self) -> dict[str, str]:
        site, program, tmp = self.site, self.program, self._tmp_seen_as
        given = environment.inherited(site, program.passed) | dict(program.env)
        if not program.edits:
            given["PATH"] = os.pathsep.join(programs.folders(site))
        if not self._moves and not view.holds_the_home(self.home, site):
            given = owners_environment.moved(given, site, self.worktree)
        env = self.caches.use(self._caches_seen_as) | environment.for_git(site, tmp) | given
        if self.sandbox.name != "off":
            own = environment.for_home(self.private_home, tmp, self._seen_as)
            if options := given.get("JAVA_TOOL_OPTIONS"):
                own["JAVA_TOOL_OPTIONS"] += f" {options}"
            env |= own
        if ".venv" in self._environments:  # uv would bring it up to date.
            env.setdefault("UV_PROJECT_ENVIRONMENT", f"{self._caches_seen_as}/venv")
        return env | environment.for_tmp(tmp)

    @cached_property
    def _environments(self) -> list[str]:
        return owners_environment.environments(
            self.site, "" if self.program.words else " ".join(self.program.argv)
        )

    @cached_property
    def _named(self) -> list[str]:
        words = self.program.words
        whole = (word.rpartition("=")[2] for word in words)
        scripts = (word for before, word in pairwise(words) if re.fullmatch(r"-[a-z]*c", before))
        paths = (*whole, *toolchains.named_in(" ".join(scripts), view.owner_home()))
        return [
            path for path in dict.fromkeys(paths) if os.path.isabs(path) and os.path.isfile(path)
        ]

    @cached_property
    def _settings(self) -> list[settings.Copy]:
        found = [*settings.copies(), settings.for_git(_git_settings(self.site.git_dir).read())]
        if reach.is_limited(self.site.policy, self.sandbox):
            return [copy._replace(text=without_proxy(copy.text)) for copy in found]
        return found

    @cached_property
    def _seen_as(self) -> str:
        return str(seen_as(self.home, self.site, self.sandbox, self.worktree))

    @property
    def _moves(self) -> bool:
        return self._seen_as != str(self.worktree)

    @property
    def _caches_seen_as(self) -> str:
        return MOVED_CACHES if self.sandbox.moves else str(self.caches.path)

    @property
    def _tmp_seen_as(self) -> str:
        return TMP if self.sandbox.moves else str(self.tmp)
