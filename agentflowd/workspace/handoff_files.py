"""Measures what a worker is sent, and pins skills. Only git's objects are read."""

import hashlib
import json
import posixpath
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from graphlib import CycleError, TopologicalSorter
from typing import IO
from urllib.parse import unquote

from agentflowd.core.common import Refusal, digest, globs
from agentflowd.core.model.facts import SentFile, SkillPin
from agentflowd.providers import AGENTS
from agentflowd.workspace import lfs, objects
from agentflowd.workspace.command import GitCommand, text

# The canonical folder first, then those where the agents look for adapters.
SKILL_FOLDERS = (".agents/skills", *(each for agent in AGENTS.values() for each in agent.skills))
_SKILL_TOPS = tuple(folder.partition("/")[0] for folder in SKILL_FOLDERS)
_DIGEST_VERSION = "skill-package/v1"
_CHUNK = 1 << 20

_IN_SKILL_FOLDER = "|".join(map(re.escape, SKILL_FOLDERS))
_PACKAGE = re.compile(rf"(?:{_IN_SKILL_FOLDER})/[^/]+")
_LINK = re.compile(
    r"(?:\]\([ \t]*|^ {0,3}\[[^\]\n^]+\]:[ \t]*)"
    r"(?:<([^<>\n]+)>|((?:[^\s()\[\]]|\([^\s()\[\]]*\))+))"
    r"(?=[ \t]*(?:[)\"']|\r?$))",
    re.MULTILINE,
)
# Outside a link, only a path into another skill counts: prose names many files that it never needs.
# Atomic groups, since Debian's Python 3.11.2 matches a possessive repeat of a group wrongly.
_MENTION = re.compile(
    rf"(?<![\w./~-])(?:(?>(?:\.\.?/)*)(?:{_IN_SKILL_FOLDER})/\w[\w./-]*+(?![<{{*$])"
    r"|(?>(?:\.\./)+)[\w./-]*SKILL\.md)"
)
_CODE_SPAN = re.compile(r"`[^`\n]*`")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_ELSEWHERE = re.compile(r"(?!file:)[A-Za-z][A-Za-z0-9+.-]*:|//|#")


class _Snapshot:
    """A commit's files, read through one git process."""

    def __init__(
        self, git: GitCommand, commit: str, requests: IO[bytes], answers: IO[bytes]
    ) -> None:
        self.entries: dict[str, objects.TreeEntry] = {}
        self._git, self._commit = git, commit
        self._requests, self._answers = requests, answers

    def take_in(self, *folders: str) -> None:
        """Know these top folders, or else the whole commit, which costs more in a large one."""
        found = objects.entries(self._git, self._commit, *(f":(literal){f}" for f in folders))
        self.entries = {text(entry.path): entry for entry in found}

    def chunks(self, path: str) -> Iterator[bytes]:
        self._requests.write(f"{self.entries[path].oid}\n".encode())
        self._requests.flush()
        header = self._answers.readline().split()
        left = int(header[2]) if header[1:2] == [b"blob"] else -1
        while left > 0 and (chunk := self._answers.read(min(left, _CHUNK))):
            left -= len(chunk)
            yield chunk
        if left or not self._answers.read(1):
            raise Refusal("unreadable-file", f"Git cannot read {path}: run `git fsck`")

    def measure(self, path: str) -> SentFile:
        content, size, pointer = hashlib.sha256(), 0, None
        for chunk in self.chunks(path):
            pointer = None if size else lfs.POINTER.fullmatch(chunk)
            content.update(chunk)
            size += len(chunk)
        if pointer:
            return SentFile(path=path, size=int(pointer[2]), digest=pointer[1].decode())
        return SentFile(path=path, size=size, digest=f"sha256:{content.hexdigest()}")


@contextmanager
def _snapshot(git: GitCommand, commit: str) -> Iterator[_Snapshot]:
    with subprocess.Popen(
        git.argv("cat-file", "--batch"),
        env=git.environment(),
        cwd=git.work_tree,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as reader:
        assert reader.stdin and reader.stdout
        yield _Snapshot(git, commit, reader.stdin, reader.stdout)


def measure(git: GitCommand, commit: str, wanted: Sequence[str]) -> list[SentFile]:
    if not wanted:
        return []
    with _snapshot(git, commit) as snapshot:
        tops = {glob.partition("/")[0] for glob in wanted}
        snapshot.take_in(*tops if all(map(globs.is_literal, tops)) else ())
        paths = [path for path, entry in snapshot.entries.items() if entry.mode != objects.GITLINK]
        covered = [path for path in paths if globs.covers(wanted, path)]
        for glob in wanted:
            if not any(globs.covers([glob], path) for path in covered):
                raise Refusal(
                    "context-missing",
                    f"{glob!r} covers no file in commit {commit[:12]}: commit it, or mend the path",
                )
        return [snapshot.measure(path) for path in covered]


def skill(git: GitCommand, commit: str, name: str) -> tuple[SkillPin, list[SentFile]]:
    with _snapshot(git, commit) as snapshot:
        return _Skill(snapshot, name).pin()


class _Skill:
    """A skill's own folders, and every package or file that their Markdown leads to."""

    def __init__(self, snapshot: _Snapshot, name: str) -> None:
        self._snapshot = snapshot
        self._name = name
        self._list(*_SKILL_TOPS)

    def _list(self, *folders: str) -> None:
        self._snapshot.take_in(*folders)
        self._listed = folders
        self._below: dict[str, list[str]] = defaultdict(list)
        for path in self._snapshot.entries:
            folder = path
            while folder := folder.rpartition("/")[0]:
                self._below[folder].append(path)

    def pin(self) -> tuple[SkillPin, list[SentFile]]:
        homes = [f"{folder}/{self._name}" for folder in SKILL_FOLDERS]
        entries = [f"{home}/SKILL.md" for home in homes if home in self._below]
        for home in homes:
            if not entries or not self._links_to(home, homes[0]):
                self._refuse_links(home)
        if not entries:
            raise self._refusal("missing", f"commit {homes[0]}/SKILL.md, or mend the name")
        for entry in entries:
            if entry not in self._snapshot.entries:
                raise self._refusal("missing", f"commit {entry}")
        sent = {path: self._snapshot.measure(path) for path in self._reach(entries)}
        listing = [(path, self._snapshot.entries[path].mode, sent[path].digest) for path in sent]
        pin = SkillPin(
            name=self._name,
            entry=entries[0],
            entry_digest=sent[entries[0]].digest,
            package_digest=digest(json.dumps([_DIGEST_VERSION, listing])),
        )
        return pin, list(sent.values())

    def _links_to(self, adapter: str, canonical: str) -> bool:
        """Skill installers link a provider's folder to the canonical one, which is pinned."""
        while adapter and canonical:
            entry = self._snapshot.entries.get(adapter)
            if entry and entry.mode == objects.SYMLINK:
                target = text(b"".join(self._snapshot.chunks(adapter)))
                return posixpath.normpath(posixpath.join(adapter, "..", target)) == canonical
            adapter, canonical = posixpath.dirname(adapter), posixpath.dirname(canonical)
        return False

    def _reach(self, entries: list[str]) -> list[str]:
        pending = [posixpath.dirname(entry) for entry in entries]
        queued, reached = set(pending), set()
        needs: dict[str, set[str]] = defaultdict(set)
        while pending:
            unit = pending.pop()
            for path in self._below.get(unit, [unit]):
                if path in reached:
                    continue
                reached.add(path)
                self._refuse_links(path)
                # A project's own documents are pinned, but link on to the whole project.
                source = _package_of(path)
                for target in self._references(path) if source else ():
                    package = _package_of(target)
                    if source and package and package != source:
                        needs[source].add(package)
                    if (package or target) not in queued:
                        queued.add(package or target)
                        pending.append(package or target)
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            circle = " -> ".join(reversed(error.args[1]))
            raise self._refusal("cyclic", f"{circle}: remove one of these references") from None
        return sorted(reached)

    def _references(self, path: str) -> Iterator[str]:
        if not path.lower().endswith(".md"):
            return
        try:
            prose, code = _split_fences(b"".join(self._snapshot.chunks(path)).decode())
        except UnicodeDecodeError:
            raise self._refusal("unreadable", f"save {path} as UTF-8") from None
        folder = posixpath.dirname(path)
        for match in _LINK.finditer(_CODE_SPAN.sub("", prose)):
            if not _ELSEWHERE.match(link := match[1] or match[2]):
                yield self._target(path, folder, unquote(re.split("[#?]", link)[0]))
        for mention in _MENTION.findall(_LINK.sub("", prose)):
            yield self._target(path, folder, mention.removeprefix("./").rstrip("."))
        for mention in _MENTION.findall(code):
            with suppress(Refusal):  # An example may name what does not exist.
                yield self._target(path, folder, mention.removeprefix("./"))

    def _target(self, source: str, folder: str, written: str) -> str:
        start = "" if _PACKAGE.match(written) else folder
        target = posixpath.normpath(posixpath.join(start, written))
        if written.startswith(("/", "~", "file:")) or target.split("/")[0] in ("..", "."):
            raise self._refusal(
                "escaping", f"{source} refers to {written}: name a file inside the repository"
            )
        if self._listed and target.partition("/")[0] not in self._listed:
            self._list()
        self._refuse_links(target)
        if target not in self._snapshot.entries and target not in self._below:
            raise self._refusal(
                "missing", f"{source} refers to {written}: commit {target}, or mend the reference"
            )
        return target

    def _refuse_links(self, path: str) -> None:
        while path:
            entry = self._snapshot.entries.get(path)
            if entry and entry.mode == objects.SYMLINK:
                raise self._refusal("symlinked", f"{path} is a symbolic link: commit real files")
            if entry and entry.mode == objects.GITLINK:
                raise self._refusal("unreadable", f"{path} is a submodule: commit real files")
            path = posixpath.dirname(path)

    def _refusal(self, fault: str, detail: str) -> Refusal:
        return Refusal(f"skill-{fault}", f"Cannot pin the skill {self._name!r} ({fault}): {detail}")


def _package_of(path: str) -> str | None:
    match = _PACKAGE.match(path)
    return match[0] if match else None


def _split_fences(markdown: str) -> tuple[str, str]:
    """The prose, and the fenced code."""
    prose: list[str] = []
    code: list[str] = []
    fence = ""
    for line in markdown.split("\n"):
        mark = match[1] if (match := _FENCE.match(line)) else ""
        (code if fence or mark else prose).append(line)
        if not fence:
            fence = mark
        elif mark.startswith(fence):
            fence = ""
    return "\n".join(prose), "\n".join(code)
