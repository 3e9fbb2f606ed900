"""What it costs to look, while work is under way."""

import statistics
import subprocess
from functools import partial

from tests.benchmarks import peers
from tests.benchmarks.figures import Against, Figure, interleaved, limit, ms
from tests.benchmarks.rig import FOR_EVER, names, task

OTHER_COMMANDS = (
    *("events", "logs first", "diff first", "why t0", "audit", "requests", "report"),
    *("acceptance show", "budget status", "usage show", "handoff preflight later"),
)


def busy_project(daemon, workers):
    """One task has landed, one waits, and the others' workers sleep."""
    project, ids = daemon.project(max_workers=workers), names(workers)
    project.script(dict.fromkeys(ids, FOR_EVER))
    sleepers = (task(name, needs=["first"]) for name in ids)
    project.start(task("first"), *sleepers, task("later", needs=ids))
    project.await_workers(ids)
    return project


def commands(bench):
    workers = bench.size(8)
    with bench.daemon() as daemon, peers.supervisor(bench, daemon, workers) as supervisorctl:
        project = busy_project(daemon, workers)

        def ours(words):
            done = project.client(*words.split())
            assert done.returncode in (0, 2), done.stderr

        def python():
            argv = [bench.programs / "python", "-c", "pass"]
            subprocess.run(argv, env=daemon.env, capture_output=True, input=b"", check=True)

        def medians(rounds, commands):
            return interleaved(
                bench.size(rounds),
                python=partial(ms, python),
                peer=supervisorctl and partial(ms, supervisorctl, "status"),
                **{words: partial(ms, ours, words) for words in commands},
            )

        found = medians(40, ("status --line", "status", "status --json"))
        floor = Against("python -c pass", found["python"], most=1.5)
        yield Figure("status --line", found["status --line"], "ms", floor)
        half = Against("supervisorctl status", found["peer"], most=0.5)
        yield from (
            Figure(words, found[words], "ms", half) for words in ("status", "status --json")
        )
        others = OTHER_COMMANDS[: bench.size(None)]
        found = medians(10, others)
        twice = Against("supervisorctl status", found["peer"], most=2)
        yield from (Figure(words, found[words], "ms", twice) for words in others)


def socket(bench):
    workers, calls = bench.size(32), []
    with bench.daemon() as daemon, peers.pueue(bench, daemon) as pueue:
        project = busy_project(daemon, workers)
        if pueue:
            pueue("parallel", str(workers))
            for _ in range(workers):
                pueue("add", "--immediate", FOR_EVER)

        def ours():
            ask = partial(daemon.request, "status/line", repo=project.repo.path)
            calls.extend(found := [ms(ask) for _ in range(100)])
            return found

        found = interleaved(bench.size(30), ours=ours, pueue=pueue and partial(ms, pueue, "status"))
    name = f"GET /v1/status/line, {workers} workers"
    peer = Against("pueue status, whole process", found["pueue"])
    yield Figure(f"{name}, median", found["ours"], "ms", limit(1), peer)
    yield Figure(f"{name}, p99", statistics.quantiles(calls, n=100)[-1], "ms", limit(10))
