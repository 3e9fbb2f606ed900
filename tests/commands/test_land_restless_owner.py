"""An owner who keeps using git, during a run and after it, loses nothing and gets nothing else."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.commands.owner import BRANCH
from tests.support.daemon import task
from tests.support.repos import write

TASKS = ("a", "b", "c")
TITLES = {f"Make {name}" for name in TASKS}


class Owner:
    """Each commit adds one file, and is named for it. `verify` fails beside a file `bad-*`."""

    def __init__(self, project, seed):
        self.project, self.git, self.dice = project, project.repo.git, random.Random(seed)
        self.branch, self.made = "main", 0
        self.kept, self.touched_up, self.removed, self.edit = set(), set(), set(), "A project\n"
        self.struck = set()  # The tasks' spare files that the owner took out after they landed.

    def whim(self):
        moves = [self.commit, self.amend, self.reset, self.rebase, self.rename, self.gc]
        moves += [self.touch_staging, self.edit_a_file, self.spoil, self.sync, self.land_twice]
        moves += [self.amend_landed, self.squash_landed]
        move = self.dice.choice([*moves, self.commit, self.land_twice])
        print(move.__name__)
        move()
        self.finds_everything()

    def commit(self, *options, kind="own"):
        name = self._new_file(kind)
        self.git("commit", "-q", "-m", name, *options)
        self.kept.add(name)

    def spoil(self):
        self.commit(kind="bad")

    def amend(self):
        if (last := self._log()[0][1]) in self.kept:
            self.git("rm", "-q", last)
            self.commit("--amend")
            self._forget(last)

    def amend_landed(self):
        self.land_twice()
        if self._ends_in_work(1):
            self._reword()

    def squash_landed(self):
        self.land_twice()
        if self._ends_in_work(2):
            self.git("reset", "-q", "--soft", "HEAD~")
            self._reword()

    def reset(self):
        if (last := self._log()[0][1]) in self.kept:
            self.git("reset", "-q", "--keep", "HEAD~")
            self._forget(last)

    def rebase(self, name=None):
        """Drops one of the owner's commits, and so rewrites all after it, landed ones too."""
        if own := [each for each in self._log() if each[1] in ({name} if name else self.kept)]:
            commit, name = self.dice.choice(own)
            self.git("rebase", "-q", "--autostash", "--onto", f"{commit}~", commit)
            self._forget(name)

    def rename(self):
        self.made += 1
        self.branch = f"branch-{self.made}"
        self.git("branch", "-m", self.branch)

    def gc(self):
        self.git("reflog", "expire", "--expire=now", "HEAD", BRANCH)
        self.git("gc", "-q", "--prune=now")

    def touch_staging(self):
        self.git("switch", "-q", BRANCH)
        name = self._new_file("staged")
        self.git("commit", "-q", "-m", name)
        self.git("switch", "-q", self.branch)
        self.touched_up.add(name)

    def edit_a_file(self):
        self.edit += "More\n"
        write(self.project.repo.path, {"README.md": self.edit})

    def sync(self):
        if not self._spoilt():  # Only an agent could mend that.
            self._order("sync")
            assert self.removed.isdisjoint(subject for _, subject in self._log(BRANCH)) or (
                self.project.status()["state"] == "LANDED"
            )

    def land_twice(self, *, partial=True):
        before, squash = self._log(), self.dice.random() < 0.3
        with ThreadPoolExecutor() as threads:
            orders = [
                threads.submit(self._order, "land", partial=partial, squash=squash) for _ in "12"
            ]
        replies, after = [order.result() for order in orders], self._log()
        gained = after[: len(after) - len(before)]
        assert after[len(gained) :] == before
        assert {subject for _, subject in gained} <= {*TITLES, *self.touched_up, "Reach it"}
        if gained:
            passed = (self.project.signals / "passed").read_text().split()
            assert self.git("rev-parse", "HEAD^{tree}") in passed and not self._spoilt()
        return replies

    def finds_everything(self):
        subjects = [subject for _, subject in self._log()]
        assert self.kept <= set(subjects) & set(self.project.repo.paths("HEAD"))
        gone = self.removed | self.struck
        assert gone.isdisjoint(self.git("log", "--name-only", "--format=").split())
        assert all(subjects.count(each) < 2 for each in (*TITLES, *self.touched_up))
        assert not self.git("rev-list", "--merges", "HEAD")
        assert (self.project.repo.path / "README.md").read_text() == self.edit
        assert self.git("status", "--porcelain") in ("", " M README.md")

    def mend(self):
        for name in self._spoilt():
            self.rebase(name)

    def _ends_in_work(self, commits):
        subjects = [subject for _, subject in self._log()[:commits]]
        return sum(each in {*TITLES, "Reach it", "Reworded"} for each in subjects) == commits

    def _reword(self):
        added = self.git("diff", "--cached", "--name-only", "HEAD~", "--", "*.spare").split()
        for name in added:
            self.git("rm", "-q", "-f", name)
        self.git("commit", "-q", "--amend", "-m", "Reworded")
        self.struck.update(added)

    def _spoilt(self):
        return sorted(name for name in self.kept if name.startswith("bad"))

    def _order(self, verb, **body):
        daemon, where = self.project.daemon, {"repo": str(self.project.repo.path)}
        reply = daemon.http.post(f"/v1/{verb}", params=where, headers=daemon.signed, json=body)
        assert reply.json().get("error") in (None, "not-proven", "landed"), reply.text
        return reply.json()

    def _new_file(self, kind):
        self.made += 1
        write(self.project.repo.path, {f"{kind}-{self.made}": f"{self.made}\n"})
        self.git("add", f"{kind}-{self.made}")
        return f"{kind}-{self.made}"

    def _forget(self, name):
        self.kept.remove(name)
        self.removed.add(name)

    def _log(self, ref="HEAD"):
        return [
            tuple(line.split(" ", 1)) for line in self.git("log", "--format=%H %s", ref).split("\n")
        ]


@pytest.mark.parametrize("seed", range(12), ids="seed {}.".format)
@pytest.mark.sample("seed 0.", "seed 1.")
def test_the_branch_gains_only_the_roots_checked_work(project, seed):
    passed = project.signals / "passed"
    project.policy(verify=f"! ls bad-* && git rev-parse 'HEAD^{{tree}}' >> {passed}")
    owner = Owner(project, seed)
    owner.commit()
    owner.commit()
    chain = zip(TASKS, ([], ["a"], ["b"]), strict=True)
    script = "signal {0}; await go-{0}; echo {0} > {0}.txt; echo spare {0} > {0}.spare".format
    project.start(*(task(n, script(n), needs=x, writes=[f"{n}.*"]) for n, x in chain))

    for name in TASKS:
        project.signalled(name)
        for _ in range(4):
            owner.whim()
        project.signal(f"go-{name}")
    assert project.wait()["state"] == "GOAL_COMPLETE"
    for _ in range(6):
        owner.whim()
    owner.mend()

    assert [reply.get("state") for reply in owner.land_twice(partial=False)] == ["LANDED"] * 2
    owner.finds_everything()
    assert {"a.txt", "b.txt", "c.txt", *owner.touched_up} <= set(project.repo.paths("HEAD"))
    assert project.status()["budget"]["launches"] == len(TASKS)
    assert project.post("clean")["retired"] == ["goal"]
