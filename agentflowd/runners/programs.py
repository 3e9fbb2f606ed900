"""Finds a route's program, and keeps it as it was approved."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from agentflowd.core.common import Refusal
from agentflowd.ports import Site
from agentflowd.runners import owners_environment
from agentflowd.runners.sandbox.access import within
from agentflowd.workspace.command import fields, threaded
from agentflowd.workspace.git import Repository
from agentflowd.workspace.pool import export

_INTERPRETER = r"(?:python[\d.]*|(?:ba|da|z)?sh|node|deno|bun|ruby|perl)"
_SCRIPT = re.compile(r"[\w./@+-]+\.(?:py|sh|bash|[cm]?[jt]s|rb|pl)")
# In a shell's script: a path where a command stands, or the file that is given to an interpreter.
_CALLED = re.compile(
    rf"((?:^|[;&|(\n]|\bexec\s)\s*(?=[\w.-]*/)|\b{_INTERPRETER}\s+(?:-\w+\s+)*)"
    r"([\w.][\w./@+-]*)(?=$|[\s;&|)<>])"
)
# With -c or -m, Python would import from the worktree first.
_IMPORT_FROM = "import sys; sys.path[:] = [{!r}, *filter(None, sys.path)]\n"
_RUN_MODULE = "import runpy; runpy.run_module({!r}, run_name='__main__', alter_sys=True)"


def folders(site: Site) -> list[str]:
    """Where a route's program is looked for. The checkout's folders, which in a run mean the
    worktree's, come last unless they are lent. A relative entry would mean only that."""
    lent = tuple(f"{site.checkout}/{path}/" for path in owners_environment.environments(site))
    entries = filter(os.path.isabs, site.path.split(os.pathsep))
    return sorted(entries, key=lambda f: within(f, site.checkout) and not f.startswith(lent))


def find(site: Site, program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join(folders(site)))


def missing(site: Site, program: str) -> str | None:
    """The program, or the interpreter that its first line names, if either cannot be found."""
    if not (path := find(site, program)):
        return program
    with suppress(OSError), open(path, "rb") as file:
        if shebang := re.match(rb"#!\s*(?:\S*/env\s+(?:-S\s+)?)?([^\s=]+)\s", file.read(256)):
            interpreter = os.fsdecode(shebang[1])
            return None if find(site, interpreter) else f"{interpreter} (to run {program})"
    return None


class ApprovedFiles:
    """The files of an approved commit, of which a read-only copy is made when one is needed."""

    def __init__(self, repository: Repository, site: Site, folder: Path) -> None:
        self.site = site
        self.path = folder / site.base
        self._repository = repository
        self._files: frozenset[str] | None = None

    async def command(self, argv: Sequence[str], *, dry: bool = False) -> list[str]:
        """The command line, with each file of the repository taken from the copy."""
        if self._files is None:
            listing = await self._repository.run("ls-tree", "-rz", "--name-only", self.site.base)
            self._files = frozenset(map(os.fsdecode, fields(listing.stdout)))
        found = await threaded(find)(self.site, argv[0]) if "/" not in argv[0] else None
        pinned = self._pin([found, *argv[1:]] if found and self._copy_of(found) else argv)
        if not dry and pinned != list(argv):
            await export(self._repository, self.site.base, self.path)
        return pinned

    def holds(self, path: str) -> bool:
        return path.startswith(f"{self.path}/")

    def _pin(self, argv: Sequence[str]) -> list[str]:
        pinned = [self._file(argv[0], is_program=True) if "/" in argv[0] else argv[0]]
        interpreter = ""  # Set while we are among an interpreter's own options.
        for before, word in pairwise(argv):
            if re.fullmatch(_INTERPRETER, os.path.basename(before)):
                interpreter = os.path.basename(before)
            if word.startswith("-"):
                option, equals, value = word.partition("=")
                pinned.append(option + equals + self._file(value) if equals else word)
                continue
            if interpreter.startswith("python") and before in ("-c", "-m"):
                code = word if before == "-c" else _RUN_MODULE.format(word)
                pinned[-1:] = ["-c", _IMPORT_FROM.format(str(self.path)) + code]
            elif interpreter.endswith("sh") and re.fullmatch(r"-[a-z]*c", before):
                pinned.append(_CALLED.sub(self._called, word))
            else:
                is_script = bool(interpreter and _SCRIPT.fullmatch(word))
                pinned.append(self._file(word, is_program=is_script))
            interpreter = ""
        return pinned

    def _called(self, match: re.Match[str]) -> str:
        pinned = self._copy_of(match[2])
        return match[1] + shlex.quote(pinned) if pinned else match[0]

    def _copy_of(self, word: str) -> str | None:
        path = os.path.relpath(os.path.join(self.site.checkout, word), self.site.checkout)
        return f"{self.path}/{path}" if self._files and path in self._files else None

    def _file(self, word: str, *, is_program: bool = False) -> str:
        if pinned := self._copy_of(word):
            return pinned
        if not os.path.isabs(word) and (
            is_program or os.path.isfile(os.path.join(self.site.checkout, word))
        ):
            raise Refusal(
                "unapproved-program",
                f"{word} is not in the approved commit {self.site.base[:12]}: commit it and "
                "approve again, or give its absolute path.",
            )
        return word
