"""Git in memory. Every file is one line, so merging whole files gives what git gives."""

import hashlib
from dataclasses import dataclass

from agentflowd.core.base import Refusal
from agentflowd.core.facts import Change, Merge

MARKER = "<<<<<<< "


@dataclass(frozen=True)
class Commit:
    files: dict
    parents: tuple
    message: str
    tree: str
    history: frozenset  # Itself and all its ancestors.


class Repository:
    """The calls of `ports.Git`, without their waiting and their faults."""

    def __init__(self, watch=lambda ref, new, old: None):
        self.commits, self.refs, self.locked, self._watch = {}, {}, set(), watch

    def commit(self, files, parents, message=""):
        # As with git's timestamps, doing the same again gives another commit.
        name = _hash(len(self.commits))
        history = frozenset({name}).union(*(self.commits[parent].history for parent in parents))
        tree = _hash(sorted(files.items()))
        self.commits[name] = Commit(dict(files), tuple(parents), message, tree, history)
        return name

    def files(self, commit):
        return self.commits[commit].files

    def resolve(self, name):
        return name if name in self.commits else self.refs.get(name)

    def tree(self, commit):
        return self.commits[commit].tree

    def contains(self, commit, ancestor):
        return ancestor in self.commits[commit].history

    def count(self, base, commit):
        return len(self.commits[commit].history - self.commits[base].history)

    def move(self, ref, new, old):
        if self.refs.get(ref) == new:
            return
        if ref in self.locked:
            raise Refusal("git", f"Unable to create '{ref}.lock': File exists.")
        if self.refs.get(ref) != old:
            raise Refusal("git", f"cannot lock ref '{ref}': it is not at {old}")
        self._watch(ref, new, old)
        self.refs[ref] = new

    def changes(self, base, commit):
        old, new = self.files(base), self.files(commit)
        kinds = {(False, True): "added", (True, False): "deleted", (True, True): "modified"}
        return [
            Change(path=path, kind=kinds[path in old, path in new])
            for path in sorted(old | new)
            if old.get(path) != new.get(path)
        ]

    def parents(self, commit):
        return list(self.commits[commit].parents)

    def markers(self, base, commit):
        old, new = self.files(base), self.files(commit)
        return [p for p in sorted(new) if new[p].count(MARKER) > old.get(p, "").count(MARKER)]

    def combine(self, tip, work, message, parents):
        common = self.commits[tip].history & self.commits[work].history
        base = max(common, key=lambda name: (len(self.commits[name].history), name))
        return self._merge(base, tip, work, message, parents)

    def revert(self, tip, landed, message):
        return self._merge(landed, tip, self.commits[landed].parents[0], message, [tip])

    def restore(self, commit, source, paths):
        kept = {path: text for path, text in self.files(commit).items() if path not in paths}
        taken = {path: text for path, text in self.files(source).items() if path in paths}
        return self.amend(commit, kept | taken)

    def overlay(self, base, source, paths, contents):
        return self.commit(self.files(self.restore(base, source, paths)), [base])

    def amend(self, commit, files):
        return self.commit(files, self.commits[commit].parents, self.commits[commit].message)

    def read(self, commit, path):
        return text.encode() if (text := self.files(commit).get(path)) else None

    def fast_forward(self, branch, commit):
        ref = f"refs/heads/{branch}"
        if not self.contains(self.refs[ref], commit):
            if not self.contains(commit, self.refs[ref]):
                raise Refusal("not-fast-forward", f"{branch} has commits that the work lacks")
            self.move(ref, commit, self.refs[ref])

    def _merge(self, base, ours, theirs, message, parents):
        sides = [self.files(commit) for commit in (base, ours, theirs)]
        merged, conflicts = {}, []
        for path in sorted(sides[1] | sides[2]):
            old, left, right = (side.get(path) for side in sides)
            if old in (left, right) or left == right:
                text = right if left == old else left
            else:
                conflicts.append(path)
                both = f"{MARKER}ours\n{left}=======\n{right}>>>>>>> theirs\n"
                text = both if left and right else left or right
            if text:
                merged[path] = text
        commit = self.commit(merged, parents, message)
        return Merge(commit=commit, tree=self.tree(commit), conflicts=tuple(conflicts))


class Git:
    def __init__(self, repository, life):
        self._repository, self._life = repository, life

    def __getattr__(self, name):
        action = getattr(self._repository, name)
        return lambda *arguments: self._life.call(action, *arguments)


def _hash(value):
    return hashlib.sha1(repr(value).encode()).hexdigest()
