"""Memory and processor time, while nothing happens and after much has."""

import time

import psutil

from tests.benchmarks.figures import Against, Figure, limit
from tests.benchmarks.reading import busy_project
from tests.benchmarks.rig import names, task


def footprint(bench):
    workers = bench.size(32)
    with bench.daemon() as daemon:
        yield from _at_rest(bench, daemon, "idle")
        busy_project(daemon, workers).status()
        yield from _at_rest(bench, daemon, f"waiting on {workers} workers")
        [fork_server] = [
            p for p in _process(daemon).children() if "fork_server" in " ".join(p.cmdline())
        ]
        largest = max(wrapper.memory_info().rss for wrapper in fork_server.children())
    yield Figure("Largest launch wrapper, shared pages included", largest / 1e6, "MB", limit(15))


def launches(bench):
    """Roots come and go in one daemon. A root's own record is held until `clean`."""
    ids, roots, sizes = names(bench.size(250, 2)), bench.size(40, 2), []
    with bench.daemon() as daemon:
        project = daemon.project(max_workers=8, max_checks=8)
        for _ in range(roots):
            project.complete(*map(task, ids))
            project.retire()
            time.sleep(bench.size(1.5, 0))  # The daemon collects a second after a root is closed.
            sizes.append(daemon.megabytes)
            print(f"    after {len(sizes) * len(ids):,} launches: {sizes[-1]:.1f} MB", flush=True)
    early = max(1, roots // 10)
    before = Against(f"after {early * len(ids):,}", sizes[early - 1], most=1.05)
    yield Figure(f"Memory after {roots * len(ids):,} launches", sizes[-1], "MB", before, limit(70))


def _at_rest(bench, daemon, state):
    time.sleep(bench.size(3, 0))
    seconds, before = bench.size(30, 0.05), sum(_process(daemon).cpu_times()[:2])
    time.sleep(seconds)
    used = sum(_process(daemon).cpu_times()[:2]) - before
    yield Figure(f"Memory, {state}", daemon.megabytes, "MB", limit(70))
    yield Figure(f"Processor, {state}", 100 * used / seconds, "%", limit(0.1))


def _process(daemon):
    return psutil.Process(daemon.process.pid)
