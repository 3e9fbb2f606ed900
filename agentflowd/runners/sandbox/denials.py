"""Tells a denial by the sandbox from any other error, and says which policy line would lift it."""

import json
import os
import re

from agentflowd.places import Home
from agentflowd.ports import Site
from agentflowd.runners.sandbox.access import TMP, Access, is_ours, is_sealed, within

_DENIED = re.compile(
    r"read-only file system|permission denied|operation not permitted|EROFS|EACCES|EPERM", re.I
)
# Under bubblewrap a hidden path is simply not there.
_ABSENT = re.compile(r"no such file|ENOENT|directory nonexistent|cannot connect", re.I)
_PATH = re.compile(r"""['"`‘](/[^'"`’\n]+)['"`’]|(?<![\w./~])(?!//[^/])(/[^\s'"`:,;()]+)""")  # noqa: RUF001
_SPEAKER = re.compile(r"^\S*/s?bin/[^/\s]+: |^\S+: (?:line )?\d+: ")  # Who complains.
MOST = 3


def suspects(output: str) -> list[str]:
    return [line for line in output.splitlines() if _DENIED.search(line) or _ABSENT.search(line)]


def explain(lines: list[str], access: Access, home: Home, site: Site) -> str:
    """Lines to add to the output."""
    notes: dict[str, None] = {}
    for line in lines:
        if found := _PATH.findall(_SPEAKER.sub("", line.replace("\0", ""))):
            path = os.path.realpath("".join(found[-1]).rstrip("."))
            if _is_our_doing(line, path, access, home):
                notes[_note(path, access, home, site)] = None
    return "".join(f"agentflowd: {note}\n" for note in list(notes)[:MOST])


def _is_our_doing(line: str, path: str, access: Access, home: Home) -> bool:
    if _DENIED.search(line):
        return access.level(path) != "write" and not within(path, "/dev")
    folder = os.path.dirname(path)
    is_there = os.path.exists(path) or (folder != TMP and os.path.isdir(folder))
    return is_there and access.level(path) == "hide" and not is_ours(home, path)


def _note(path: str, access: Access, home: Home, site: Site) -> str:
    if is_sealed(home, site, "write", path) or within(path, os.path.realpath(site.checkout)):
        return f"the sandbox protects {path}. Work belongs in the worktree, and git is read-only."
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    while not os.path.exists(folder):
        path, folder = folder, os.path.dirname(folder)
    key = "writable"
    if access.level(path) == "hide" and os.path.exists(path):
        key, folder = "readable" if os.path.isfile(path) or folder == path else "sockets", path
    elif folder == TMP:
        return f"the sandbox denied {path}. Use $TMPDIR in place of /tmp."
    elif folder in ("/", os.path.expanduser("~")):
        folder = path  # Opening all of either is never the fix.
    line = f"{key} = [{json.dumps(folder, ensure_ascii=False)}]"
    return f"the sandbox denied {path}. To allow it, add under [sandbox] in the policy: {line}"
