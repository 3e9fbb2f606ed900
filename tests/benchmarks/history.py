"""A repository's last commits as steps of work, each timed in one plain checkout."""

import posixpath
import re
import shlex
import subprocess
import time
from dataclasses import dataclass

from tests.support.repos import Repo

_TEST_FILE = re.compile(
    r"(.*/)?(test_[^/]*\.py|[^/]*(_test\.(py|go)|\.(test|spec)\.[cm]?[jt]sx?))"
    r"|tests?/[^/]*\.(rs|[cm]?[jt]s)"
)


@dataclass(frozen=True)
class Step:
    before: str
    after: str
    title: str
    files: list[str]
    verify_seconds: float


def changed(repo, before, after):
    return repo.git("diff", "--name-only", "--no-renames", "-z", before, after).split("\0")[:-1]


def tests_among(files, present):
    return [path for path in files if _TEST_FILE.fullmatch(path) and path in present]


def check_for(template, tests):
    folders = sorted({f"./{posixpath.dirname(path)}" for path in tests})
    words = {"tests": shlex.join(tests), "test_dirs": shlex.join(folders)}
    return re.sub(r"\{(tests|test_dirs)\}", lambda found: words[found[1]], template)


class PlainCheckout:
    """The project's commands as its developer runs them: one folder, one home and no sandbox."""

    def __init__(self, path, env, policy):
        self.repo, self._env, self._policy = Repo(path), env, policy

    def contents(self):
        return [path for path in self.repo.path.iterdir() if path.name != ".git"]

    def prepare(self):
        """The seconds of a first `setup` and `verify`."""
        return sum(self.seconds(self._policy.get(key, "true")) for key in ("setup", "verify"))

    def steps(self, commits):
        """A commit that changes nothing, or fails `verify`, becomes part of the next step."""
        before = self.repo.git("rev-parse", "HEAD")
        for commit in commits:
            self._move_to(commit)
            seconds, done = self._run(self._policy["verify"])
            if not done.returncode and (files := changed(self.repo, before, commit)):
                title = self.repo.git("log", "-1", "--format=%s", commit) or commit
                yield Step(before, commit, title, files, seconds)
                before = commit

    def check_seconds(self, step, check, tests):
        """With the step's tests alone, where it may fail, and then with all of its work."""
        self._move_to(step.before)
        self.repo.git("--literal-pathspecs", "checkout", step.after, "--", *tests)
        without, _ = self._run(check)
        self._move_to(step.after)
        return without, self.seconds(check)

    def seconds(self, command):
        seconds, done = self._run(command)
        if done.returncode:
            commit, output = self.repo.git("rev-parse", "--short", "HEAD"), done.stdout[-2000:]
            raise SystemExit(f"`{command}` fails on {commit} in a plain checkout:\n{output}")
        return seconds

    def _move_to(self, commit):
        """New dependencies are installed, but neither the floor nor the loop pays for that."""
        files = changed(self.repo, "HEAD", commit)
        self.repo.git("checkout", "-qf", "--detach", commit)
        if set(files).intersection(self._policy.get("shared", ())):
            self._run(self._policy.get("setup", "true"))

    def _run(self, command):
        began = time.perf_counter()
        argv = ["sh", "-c", f"exec 2>&1\n{command}"]
        options = {"input": "", "capture_output": True, "errors": "replace"}
        done = subprocess.run(argv, cwd=self.repo.path, env=self._env, **options)
        return time.perf_counter() - began, done
