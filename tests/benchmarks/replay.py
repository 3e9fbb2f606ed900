"""What a user waits for on a real project: its last commits, done again by scripted workers."""

import json
import os
import re
import time
import tomllib
from collections import Counter
from pathlib import Path

from tests.benchmarks.disk import megabytes, sampled
from tests.benchmarks.figures import Against, Figure, limit
from tests.benchmarks.history import PlainCheckout, changed, check_for, tests_among
from tests.benchmarks.rig import TimedProject
from tests.support.daemon import Project, toml
from tests.support.repos import Repo, write

DEFAULT_WORKERS = 4
# Where this machine's toolchains, mirrors and certificates are. Its caches are left behind.
_VARIABLES = re.compile(
    r"PATH|(?i:(https?|all|no)_proxy|npm_config_(registry|cafile))|\w*(CERT|CA_BUNDLE)\w*"
    r"|(PIP|UV)_\w*(INDEX|INDEX_URL|FIND_LINKS)|GO(ROOT|PROXY|SUMDB|FLAGS|TOOLCHAIN)"
    r"|(JAVA|RUSTUP)_HOME|RUSTUP_TOOLCHAIN|PYENV_(ROOT|VERSION)"
)
_SETTINGS = (".config/pip/pip.conf", ".config/uv/uv.toml", ".config/go/env", ".npmrc")
_SETTINGS += (".cargo/config.toml", ".m2/settings.xml")
_WORK = """{title}

<work>
set -e
now() {{ bash -c 'echo "Clock $EPOCHREALTIME"'; }}
now
sleep {think}
paths() {{ git diff --name-only --no-renames -z "$@" {before} {after}; }}
paths | xargs -0 rm -rf --
export GIT_INDEX_FILE="$TMPDIR/replay-index"
git read-tree {after}
paths --diff-filter=d | git checkout-index -f -z --stdin
now
</work>"""


def add_options(parser):
    group = parser.add_argument_group("the row `replay`")
    group.add_argument("--repository", type=Path, metavar="GIT_DIR", help="what to replay")
    group.add_argument("--rev", default="HEAD", help="the last commit; default: HEAD")
    group.add_argument("--commits", type=int, default=20, metavar="N", help="default: 20")
    group.add_argument("--think", type=float, default=10, metavar="S", help="default: 10")
    about = "for a task that changes tests, with {tests} or {test_dirs}; default: `verify`"
    group.add_argument("--check", metavar="COMMAND", help=about)


def replay(bench, options):
    with bench.daemon(_use_this_machines_tools) as daemon:
        project = Replayed(daemon, options)
        plain, plain_home = project.plain_checkout()
        tracked = megabytes(*plain.contents())
        cold = plain.prepare()
        prepared = megabytes(*plain.contents(), plain_home)
        steps = list(plain.steps(project.commits))
        if len(steps) < 2:
            raise SystemExit("Fewer than two of these commits pass `verify`: take more commits.")
        *planned, last = steps

        def disk():
            worktrees = len(list(project.repo.path.glob(".git/worktrees/*")))
            return megabytes(daemon.home, daemon.env["HOME"]), worktrees

        yield Figure("A cold `setup` and `verify`", cold, "s")
        yield Figure("A warm `verify`", sum(s.verify_seconds for s in steps) / len(steps), "s")
        with sampled(disk) as samples:
            if (yield from _plan(project, planned, cold)):
                yield Figure("land", project.timed("land", "--yes"), "s")
                yield from _second_do(project, plain, last)
        for when, (used, worktrees) in (
            ("at its fullest", max(samples)),
            ("at the end", samples[-1]),
        ):
            least = prepared + worktrees * tracked
            floor = Against(f"a prepared checkout and {worktrees} worktrees' files", least, 1.5)
            yield Figure(f"Disk {when}", used, "MB", floor)


def _plan(project, steps, cold):
    """Gives whether it completed. The time of a plan that stopped means nothing."""
    think, present = project.options.think, set(project.repo.paths(steps[-1].after))
    tasks, last_writer, ends = [], {}, {}
    for number, step in enumerate(steps, 1):
        name = f"t{number}"
        needs = sorted({last_writer[path] for path in step.files if path in last_writer})
        last_writer |= dict.fromkeys(step.files, name)
        ends[name] = max(map(ends.get, needs), default=0) + think + step.verify_seconds
        check = project.check(tests_among(step.files, present))
        task = {"id": name, "title": step.title, "prompt": project.prompt(step), "needs": needs}
        row = {"id": "A1", "text": step.title, "check": check}
        tasks.append(task | {"writes": step.files, "acceptance": [row]})
    verifying = [step.verify_seconds for step in steps]
    thinking = len(steps) * think
    floor = cold + max(*ends.values(), thinking / DEFAULT_WORKERS + min(verifying))
    loop = cold + thinking + sum(verifying)

    took = project.timed("run", project.plan(*tasks), "--yes")
    if not (yield from _outcome(project, steps[-1])):
        return False
    half = 0.5 if 1.25 * floor <= 0.5 * loop else None
    against = Against("the floor", floor, most=1.25), Against("the loop", loop, most=half)
    yield Figure(f"A plan of {len(steps)} tasks", took, "s", *against)
    return True


def _second_do(project, plain, step):
    tests = tests_among(step.files, set(project.repo.paths(step.after)))
    check, without, checking = project.check(tests), 0, 0
    if check != project.keys["verify"]:
        without, checking = plain.check_seconds(step, check, tests)
    writes = (f"--writes={path}" for path in step.files)
    asked = time.time()
    took = project.timed("do", "--yes", "--check", check, *writes, "--", project.prompt(step))
    if not (yield from _outcome(project, step)):
        return
    log = project.client("logs", "task").stdout
    began, ended = map(float, re.findall(r"Clock (\d+\.\d+)", log))
    yield Figure("A second `do`, until its worker starts", began - asked, "s", limit(1))
    warm = step.verify_seconds + checking
    yield Figure(
        "The same, all but the agent's time",
        took - (ended - began),
        "s",
        Against("`verify`, and the check with and without the work", warm + without, most=1.5),
        Against("`verify` and the check", warm),
    )


def _outcome(project, last_step):
    """Gives whether the newest root completed, which it must do with the project's real tree."""
    root = project.newest_root()
    for request in root["requests"]:
        print(
            f"Stopped: {request['task'] or root['id']}, {request['reason']}: {request['message']}"
        )
    complete = root["state"] == "GOAL_COMPLETE"
    if complete:
        wrong = changed(project.repo, last_step.after, root["tip"])
        assert not wrong, f"{root['branch']} differs from {last_step.after} in {wrong}"
    stops = len(root["requests"]) or int(not complete)
    yield Figure(f"Root `{root['id']}`: stops", stops, "", limit(0))
    yield Figure("    writers' launches", root["budget"]["launches"], "")
    for word, count in Counter(task["proof"] or task["state"] for task in root["tasks"]).items():
        yield Figure(f"    tasks {word}", count, "")
    return complete


class Replayed(TimedProject):
    """A clone at the first commit's parent, with the policy that `init` writes."""

    scripted_route = Project.scripted_route

    def __init__(self, daemon, options):
        self.daemon, self.options, self.folder = daemon, options, daemon.scratch()
        self.signals, self.plan_file = self.folder / "signals", self.folder / "plan.toml"
        self._roots_seen = set()
        self.repo = self._clone("repo")
        revisions = ("--first-parent", "--reverse", f"-{options.commits + 1}", options.rev, "--")
        self.base, *self.commits = Repo(options.repository).git("rev-list", *revisions).split()
        self.repo.git("checkout", "-qB", "replay", self.base)
        write(self.repo.path, {".git/info/exclude": ".agentflow/\n"})
        # `init` leaves the routes to the user's own policy, so what it writes needs no edit.
        routes = dict.fromkeys(("coding", "review"), self.scripted_route)
        own = toml({"routes": routes})  # With a folder opened, each root would run `setup` anew.
        git_user = "[user]\nname = Owner\nemail = owner@example.com\n"
        write(daemon.env["HOME"], {".config/agentflow/policy.toml": own, ".gitconfig": git_user})
        self.timed("init")
        self.keys = tomllib.loads((self.repo.path / ".agentflow/policy.toml").read_text())
        if "verify" not in self.keys:
            raise SystemExit(f"`init` finds no test command in {options.repository}.")
        print(f"setup: {self.keys.get('setup', 'none')}\nverify: {self.keys['verify']}", flush=True)

    def plain_checkout(self):
        """With its home, whose caches start as empty as the daemon's."""
        repo, home = self._clone("plain"), self.folder / "plain-home"
        repo.git("checkout", "-q", "--detach", self.base)
        _link_settings(home)
        return PlainCheckout(repo.path, self.daemon.env | {"HOME": str(home)}, self.keys), home

    def check(self, tests):
        template = self.options.check
        return check_for(template, tests) if template and tests else self.keys["verify"]

    def prompt(self, step):
        return _WORK.format(think=self.options.think, **vars(step))

    def timed(self, *arguments):
        began = time.perf_counter()
        done = self.client(*arguments)
        took = time.perf_counter() - began
        (self.folder / f"{arguments[0]}.log").write_text(done.stdout + done.stderr)
        assert done.returncode in (0, 2), done.stdout + done.stderr
        return took

    def newest_root(self):
        roots = json.loads(self.client("status", "--json").stdout)["roots"]
        [root] = [root for root in roots if root["id"] not in self._roots_seen]
        self._roots_seen.add(root["id"])
        return root

    def _clone(self, name):
        Repo(self.folder).git(
            "clone", "-q", "--no-checkout", self.options.repository.absolute(), name
        )
        return Repo(self.folder / name)


def _use_this_machines_tools(env):
    for name, folder in (("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")):
        if (Path.home() / folder).is_dir():
            env[name] = str(Path.home() / folder)
    env |= {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    _link_settings(Path(env["HOME"]))


def _link_settings(home):
    home.mkdir(exist_ok=True)
    write(home, {name: path for name in _SETTINGS if (path := Path.home() / name).is_file()})
