"""What Ray adds to a hand-off, and what many workers cost the controller.

python -m tests.runners.ray.benchmark [--chain 30] [--wide 100]
"""

import argparse
import fcntl
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from tests.runners.ray.cluster import scratch_cluster
from tests.support.daemon import Project, eventually, scratch_daemon, task

WARM_UP = 4


def hand_offs(project, runner, length):
    """Milliseconds from one worker's last act to the next one's first, with a check between."""
    project.policy(runner=runner)
    work = "date +%s.%N > $SIGNALS/$TASK; echo > $TASK.txt; date +%s.%N >> $SIGNALS/$TASK"
    names = [f"t{number}" for number in range(WARM_UP + length + 1)]
    tasks = [task(name, work, needs=names[n - 1 : n]) for n, name in enumerate(names)]
    assert project.run(*tasks)["state"] == "GOAL_COMPLETE"
    times = [list(map(float, project.signalled(name).split())) for name in names[WARM_UP:]]
    return [1000 * (later[0] - earlier[1]) for earlier, later in pairwise(times)]


def crowd(project, width):
    daemon = psutil.Process(project.daemon.process.pid)
    [driver] = [child for child in daemon.children() if child.cmdline()[-1].endswith("ray.driver")]

    def spent():
        return sum(sum(process.cpu_times()[:4]) for process in (daemon, driver))

    project.policy(runner="ray", max_workers=width, max_checks=4)
    work = "signal $TASK.up; flock -s $SIGNALS/gate true; echo > $TASK.txt"
    before = spent()
    with open(project.signals / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        project.start(*(task(f"t{number}", work) for number in range(width)))
        eventually(lambda: len(list(project.signals.glob("[!.]*.up"))) == width, 600)
        time.sleep(15)  # Until each worker is asked for its activity at the slowest rate.
        waiting = spent()
        time.sleep(10)
        waiting = spent() - waiting
        sizes = [process.memory_info().rss / 1e6 for process in (daemon, driver)]
    eventually(lambda: project.get("wait", timeout=5).json()["roots"][0]["state"] != "RUNNING", 600)
    assert project.status()["state"] == "GOAL_COMPLETE"
    print(f"{width} workers at once: daemon {sizes[0]:.0f} MB, driver {sizes[1]:.0f} MB")
    print(f"  controller while they work: {10 * waiting:.1f}% of a core")
    print(f"  controller per task, git included: {1000 * (spent() - before) / width:.0f} ms of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chain", type=int, default=30)
    parser.add_argument("--wide", type=int, default=0)
    options = parser.parse_args()
    with (
        scratch_cluster(cpus=2 + options.wide // 2) as cluster,
        scratch_daemon() as daemon,
        tempfile.TemporaryDirectory() as scratch,
    ):
        cluster.admit(daemon)
        medians = {}
        for runner in ("local", "ray"):
            found = hand_offs(Project(daemon, Path(scratch, runner)), runner, options.chain)
            medians[runner], tail = statistics.median(found), statistics.quantiles(found, n=10)[-1]
            print(f"{runner}: median {medians[runner]:.0f} ms, 90th percentile {tail:.0f} ms")
        print(f"added: {medians['ray'] - medians['local']:.0f} ms")
        if options.wide:
            crowd(Project(daemon, Path(scratch, "wide")), options.wide)
        print(f"load average: {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
