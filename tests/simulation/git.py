"""Git in memory. Every file is one line, so merging whole files gives what git gives."""

import hashlib
from dataclasses import dataclass
from fnmatch import fnmatch

from agentflowd.core.common import Refusal
from agentflowd.core.model.facts import Change, Merge
from agentflowd.core.staging.commit_messages import Author, Logged

MARKER = "<<<<<<< "


@dataclass(frozen=True)
class Commit:
    files: dict
    parents: tuple
    message: str
    tree: str
    history: frozenset  # Itself and all its ancestors.
    author: Author


class Repository:
    """The calls of `ports.Git`, without their waiting and their faults."""

    def __init__(self, watch=lambda ref, new, old: None):
        self.commits, self.refs, self.locked, self._watch = {}, {}, set(), watch

    def commit(self, files, parents, message="", author=None, name=None):
        # As with git's timestamps, doing the same again gives another commit.
        name = name or _hash(len(self.commits))
        history = frozenset({name}).union(*(self.commits[parent].history for parent in parents))
        tree = _hash(sorted(files.items()))
        author = author or Author("Someone", "someone@example.com", str(len(self.commits)))
        self.commits[name] = Commit(dict(files), tuple(parents), message, tree, history, author)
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

    def last_gc(self):
        return 0

    def markers(self, base, commit):
        old, new = self.files(base), self.files(commit)
        return [p for p in sorted(new) if new[p].count(MARKER) > old.get(p, "").count(MARKER)]

    def missing(self, commits):
        return [commit for commit in commits if commit not in self.commits]

    def merge_base(self, one, other):
        return max(self.commits[one].history & self.commits[other].history, key=self._age)

    def fork_point(self, ref, commit):
        return None  # As without a reflog.

    def same_patch(self, commit, other):
        theirs = [self._patch(each) for each in self.log(other, [commit])]
        return {each.commit for each in self.log(commit, [other]) if self._patch(each) in theirs}

    def sign_off(self, wanted):
        return "Signed-off-by: Someone <someone@example.com>" * wanted

    def log(self, commit, without):
        names = self.commits[commit].history.difference(*(self.commits[c].history for c in without))
        found = ((name, self.commits[name]) for name in sorted(names, key=self._age))
        return [
            Logged(name, "".join(each.parents), each.author, each.message)
            for name, each in found
            if len(each.parents) < 2
        ]

    def replay(self, commits, onto, result, rest):
        head, heads, settled, wanted = onto, [], set(), self.files(result)
        for each in commits:
            merge = self._merge(each.parent, head, each.commit, "", [head])
            settled.update(merge.conflicts)
            files = self.files(self.restore(merge.commit, result, settled))
            if files != self.files(head):
                head = self.commit(files, [head], each.message, each.author)
            heads.append(head)
        return [*heads, head if wanted == self.files(head) else self.commit(wanted, [head], rest)]

    def combine(self, tip, work, message, parents, base=None):
        return self._merge(base or self.merge_base(tip, work), tip, work, message, parents)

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

    def target(self, branch, checkout):
        return f"refs/heads/{branch}"

    def fast_forward(self, ref, new, old, dry_run=False):
        if self.refs[ref] != old:
            raise Refusal("target-moved", f"{ref} has moved meanwhile")
        if not dry_run:
            self.move(ref, new, old)

    def _age(self, name):
        return len(self.commits[name].history), name

    def _patch(self, logged):
        old, new = self.files(logged.parent), self.files(logged.commit)
        return set(old.items()) - set(new.items()), set(new.items()) - set(old.items())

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

    async def refs(self, glob):
        return {r: c for r, c in self._repository.refs.items() if fnmatch(r, glob)}

    async def delete_refs(self, glob):
        for ref in await self.refs(glob):
            del self._repository.refs[ref]

    async def diff(self, base, commit):
        for change in await self.changes(base, commit):
            yield f"{change.path}\n".encode()

    def __getattr__(self, name):
        action = getattr(self._repository, name)
        return lambda *arguments: self._life.call(action, *arguments)


def _hash(value):
    return hashlib.sha1(repr(value).encode()).hexdigest()
