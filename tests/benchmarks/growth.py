"""Each command on small and large inputs. Ten times the input may take about ten times as long."""

import inspect
import re
import threading
from collections import defaultdict
from contextlib import contextmanager

from agentflowd.api.app import MAX_REQUEST_BYTES
from agentflowd.core.model.plan import MAX_TASKS
from agentflowd.core.plans.toml_reading import MAX_DOCUMENT_CHARS
from tests.benchmarks.figures import Against, Figure, ms
from tests.benchmarks.reading import busy_project
from tests.benchmarks.rig import FOR_EVER, chain, names, task
from tests.benchmarks.transitions import lengthen_journal
from tests.graphs.conftest import new_database
from tests.graphs.tracker import Tracker
from tests.support.tools import TOOLS

LINEAR = 15
PLANS = {
    "independent": lambda ids: map(task, ids),
    "default `writes`": lambda ids: (task(name, writes=None) for name in ids),
    "in one chain": chain,
    "parked": lambda ids: (task(name, **{"class": "external_wait"}) for name in ids),
}
BEGINNING = ("plan check {plan} --try-for 0", "approve {plan} --yes", "start")
MIDDLE = (
    *("status", "status --json", "requests", "audit", "why t5", "events", "acceptance show"),
    *(
        "budget status",
        "handoff preflight last",
        "usage show",
        "rotate",
        "report",
        "doctor",
        "pause",
    ),
    *("resume", "cancel last", "retry last", "skip t5 --reason Bench"),
    *("waive t6/A1 --decision-ref Bench --reason Bench", "approve {plan} --yes", "takeover"),
    *("sync", "land --partial", "cancel", "clean --yes"),
)


class Stopwatch:
    """Times commands by the size of their input, and how long each keeps other clients waiting."""

    def __init__(self, daemon):
        self._daemon, self._times, self._stalls = daemon, defaultdict(dict), {}
        self._bystander = daemon.project().repo.path

    def run(self, project, size, words, **fields):
        def command():
            done = project.client(*words.format(**fields).split())
            assert done.returncode in (0, 2), f"{words}: {done.stderr}"

        name = words.split(" {")[0].split(" --reason")[0].split(" --decision")[0]
        name += " again" * (size in self._times[name])
        with self._watching(name):
            self.note(name, size, ms(command))

    def note(self, name, size, took):
        self._times[name][size] = took

    def figures(self, what):
        for name, by_size in self._times.items():
            *smaller, (size, took) = by_size.items()
            others = [
                Against(f"{n:,}", t, most=LINEAR if n * 10 == size else None) for n, t in smaller
            ]
            yield Figure(f"{name}: {size:,} {what}", took, "ms", *others)
        worst = max(self._stalls, key=self._stalls.get)
        yield Figure(f"Longest wait of another client, during `{worst}`", self._stalls[worst], "ms")

    @contextmanager
    def _watching(self, name):
        over = threading.Event()

        def ask():
            while not over.wait(0.01):
                waited = ms(self._daemon.request, "status/line", repo=self._bystander)
                self._stalls[name] = max(waited, self._stalls.get(name, 0))

        (asking := threading.Thread(target=ask)).start()
        try:
            yield
        finally:
            over.set()
            asking.join()


def many_tasks(bench):
    for shape, tasks in list(PLANS.items())[: bench.size(None)]:
        with bench.daemon() as daemon:
            watch = Stopwatch(daemon)
            for size in bench.size((10, 1000, 10_000), (10,)):
                project, ids = daemon.project(), names(size)
                project.script(dict.fromkeys(("busy", *ids[:8]), FOR_EVER))
                plan = project.plan(
                    task("busy", priority=1), *tasks(ids), task("last", needs=["busy"])
                )
                for words in BEGINNING:
                    watch.run(project, size, words, plan=plan)
                project.await_workers(["busy"])
                project.plan(
                    task("busy", priority=1),
                    *tasks(ids),
                    task("last", needs=["busy"]),
                    task("added"),
                )
                project.script({"added": FOR_EVER})
                for words in MIDDLE[: bench.size(None)]:
                    watch.run(project, size, words, plan=plan)
        yield from watch.figures(f"tasks, {shape}")


def many_roots(bench):
    with bench.daemon() as daemon:
        watch, made = Stopwatch(daemon), 0
        project = daemon.project()
        project.script({"t0": FOR_EVER})
        for size in bench.size((1, 5, 50), (1,)):
            for made in range(made + 1, size + 1):  # noqa: B020
                project.approve(*chain(names(20)), id=f"root{made}")
                project.client("start", "-w", f"root{made}")
            for words in (
                "status --line",
                "status",
                "why t1 -w root1",
                "doctor",
                "clean --dry-run",
            ):
                watch.run(project, size, words)
        yield from watch.figures("running roots")


def long_output(bench):
    with bench.daemon() as daemon:
        watch = Stopwatch(daemon)
        for lines in bench.size((100, 100_000, 1_000_000), (100,)):
            project = daemon.project()
            project.script({"t0": f"seq {lines} | tee $task.txt"})
            project.complete(task("t0"))
            for words in ("logs t0", "diff t0", "status"):
                watch.run(project, lines, words)
        yield from watch.figures("lines")


def many_files(bench):
    """From the end of the worker that wrote them to the start of the next, which has them."""
    with bench.daemon() as daemon:
        for count in bench.size((500, 5000), (100,)):
            project = daemon.project()
            project.script({"t0": f"mkdir new; for n in {{1..{count}}}; do echo $n > new/$n; done"})
            project.complete(task("t0", writes=["t0.txt", "new"]), task("t1", needs=["t0"]))
            yield Figure(f"Hand-off of {count:,} new files", *project.hand_offs(["t0", "t1"]), "ms")


def long_journal(bench):
    with bench.daemon() as daemon:
        watch, project = Stopwatch(daemon), busy_project(daemon, 1)
        for events in bench.size((1000, 20_000, 200_000), (1000,)):
            lengthen_journal(daemon, events)
            for words in ("events", "events --after {last}", "status"):
                watch.run(project, events, words, last=events - 10)
        yield from watch.figures("events")


def large_skill(bench):
    with bench.daemon() as daemon:
        watch = Stopwatch(daemon)
        for count in bench.size((10, 500, 5000), (10,)):
            pages = {
                f".agents/skills/big/{n}.md": f"[next]({(n + 1) % count}.md)\n" * 20
                for n in range(count)
            }
            project = daemon.project(pages | {".agents/skills/big/SKILL.md": "[first](0.md)\n"})
            plan = project.plan(task("t0", skills=["big"]))
            for words in ("approve {plan} --yes", "handoff preflight t0"):
                watch.run(project, count, words, plan=plan)
        yield from watch.figures("files in a skill")


def large_beads(bench):
    """Most of the time is bd's own, so its listing of the root stands beside ours."""
    if not (TOOLS / "bin" / "bd").exists():
        print("bd is not installed: run .ci/install-tools")
        return
    with bench.daemon() as daemon, contextmanager(inspect.unwrap(new_database))() as database:
        watch = Stopwatch(daemon)
        for size in bench.size((10, 200, 2000), (3,)):
            project = daemon.project()
            bd = Tracker(project.repo.path, project.folder / "beads", database())
            daemon.env["PATH"] = bd.path
            ids = names(size)
            project.script({"t1": FOR_EVER})
            plan = project.plan(*chain(ids[:2]), *(task(name, needs=["t1"]) for name in ids[2:]))
            for words in ("plan to-beads {plan}", "approve --beads t-goal --yes", "start"):
                watch.run(project, size, words, plan=plan)
            project.await_workers(["t1"])
            watch.note("hand-off", size, *project.hand_offs(ids[:2]))
            watch.note("bd list, for comparison", size, ms(bd, "list", "--all", "-n0", "--json"))
            for words in ("status", "audit", "cancel"):
                watch.run(project, size, words)
        yield from watch.figures("beads")


def limits(bench):
    """How soon an input that is over its limit is refused."""
    with bench.daemon() as daemon:
        project = daemon.project()
        too_many = project.plan(*map(task, names(MAX_TASKS + 1))).read_text()
        plans = {
            f"a request of over {MAX_REQUEST_BYTES:,} bytes": "#" * MAX_REQUEST_BYTES,
            f"a plan of over {MAX_DOCUMENT_CHARS:,} characters": "#" * (MAX_DOCUMENT_CHARS + 1),
            f"a plan of over {MAX_TASKS:,} tasks": too_many,
        }

        def refused(limit):
            done = project.client("approve", project.plan_file, "--yes")
            assert done.returncode == 1 and limit in done.stderr.replace(",", ""), done.stderr

        for what, text in plans.items():
            project.plan_file.write_text(text)
            yield Figure(f"Refusing {what}", ms(refused, re.sub(r"\D", "", what)), "ms")
        project.script({"t0": "truncate -s 10G $AGENTFLOW_INBOX/result.json; AGENTFLOW_INBOX="})
        project.start(task("t0"))
        [request] = project.rest()["requests"]
        assert "oversized" in request["message"], request
        took = project.events("request-raised")[0]["time"] - project.moment("t0", "ended")
        yield Figure("Refusing a result of 10 GB", took * 1000, "ms")
