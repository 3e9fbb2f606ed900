"""Tells a denial by the sandbox from any other error, and says which policy line would lift it."""

import json
import os
import re
from dataclasses import dataclass

from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.runners.owners_environment import ENVIRONMENT
from agentflowd.runners.sandbox.access import TMP, Access, within
from agentflowd.runners.sandbox.openings import is_ours, is_sealed
from agentflowd.runners.sandbox.view import owner_home

_READ_ONLY = re.compile(r"read-only file system|EROFS", re.I)
_DENIED = re.compile(
    rf"{_READ_ONLY.pattern}|permission denied|operation not permitted|EACCES|EPERM", re.I
)
# Under bubblewrap a hidden path is simply not there.
_ABSENT = re.compile(
    r"no such file|ENOENT|directory nonexistent|cannot connect|: not found|does(n't| not) exist",
    re.I,
)
_WRITING = re.compile(r"\b(touch|mkdir|creat|writ)", re.I)
_PATH = re.compile(r"""['"`‘](/[^'"`’\n]+)['"`’]|(?<![\w./~])(?!//[^/])(/[^\s'"`:,;()]+)""")  # noqa: RUF001
_UPWARDS = re.compile(r"(?<![\w./])\.\./")
_SPEAKER = re.compile(r"^\S*/s?bin/[^/\s]+: (?:(?:line )?\d+: )?|^\S+: (?:line )?\d+: ")
MOST = 3


def suspects(output: str) -> list[str]:
    return [line for line in output.splitlines() if _DENIED.search(line) or _ABSENT.search(line)]


@dataclass(frozen=True)
class Scene:
    """Where a run met its errors."""

    access: Access
    home: Home
    site: Site
    private_home: str

    def explain(self, lines: list[str]) -> str:
        """Lines to add to the output."""
        notes: dict[str, None] = {}
        for line in lines:
            said = _SPEAKER.sub("", line.replace("\0", ""))
            said = _UPWARDS.sub(lambda _: f"{self.site.checkout}/../", said)
            if found := _PATH.findall(said):
                path = os.path.normpath("".join(found[-1]).rstrip("."))
                if note := self._note(line, path):
                    notes[note] = None
        return "".join(f"agentflowd: {note}\n" for note in list(notes)[:MOST])

    def _note(self, line: str, path: str) -> str | None:
        site, denied = self.site, _DENIED.search(line)
        if within(path, self.private_home):
            path = owner_home() + path.removeprefix(self.private_home)
            if not denied and not os.path.exists(path):
                return None
        path = os.path.realpath(path)
        if denied and ("/.git/" in path or within(path, "/run/agentflow/git")):
            return (
                f"the sandbox protects {path}. Work belongs in the worktree, and git is read-only."
            )
        if within(path, site.checkout):
            return self._of_the_checkout(line, path)
        if within(path, "/dev") or within(path, "/proc"):
            return None
        is_shown = self.access.is_own(path)
        if denied:
            if is_shown and self.access.level(path) == "write":
                return None
            if is_sealed(self.home, site, "write", path):
                return f"the sandbox protects {path}. Work belongs in the worktree."
        else:
            folder = os.path.dirname(path)
            may_be_made = _WRITING.search(line) and folder != TMP and os.path.isdir(folder)
            if is_shown or is_ours(self.home, path) or not (os.path.exists(path) or may_be_made):
                return None
        return _opening(
            path, writes=is_shown or bool(_READ_ONLY.search(line) or _WRITING.search(line))
        )

    def _of_the_checkout(self, line: str, path: str) -> str | None:
        name = os.path.relpath(path, self.site.checkout)
        is_lent = ENVIRONMENT.search(path) and not self.site.policy.setup
        if is_lent and _DENIED.search(line):
            return f"{name} is the owner's, and read-only. With a `setup`, a worktree has its own."
        if self.access.level(path) == "hide":
            return f"the sandbox hides the owner's checkout. Name {name} by its relative path."
        seen = os.path.join(self.access.sources[self.access.decider(path)], name)
        if _ABSENT.search(line) and os.path.isfile(path) and not os.path.lexists(seen):
            return (
                f"{name} is only in the owner's checkout: commit it, or list it in `copy_ignored`."
            )
        return None


def _opening(path: str, *, writes: bool) -> str:
    opened = path
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        key = "sockets"
    elif os.path.exists(path) and not writes:
        key, opened = "readable", re.sub(r"/bin/[^/]+$", "", path)
    else:
        key, opened = "writable", path if os.path.isdir(path) else os.path.dirname(path)
        while not os.path.exists(opened):
            path, opened = opened, os.path.dirname(opened)
        if opened == TMP:
            return f"the sandbox denied {path}. Use $TMPDIR in place of /tmp."
    if within(owner_home(), opened):
        opened = path  # Opening all of the home is never the fix.
    line = f"{key} = [{json.dumps(opened, ensure_ascii=False)}]"
    return f"the sandbox denied {path}. To allow it, add under [sandbox] in the policy: {line}"
