"""How near a whole plan comes to the time that its own work takes."""

import random
import time

from tests.benchmarks.figures import Against, Figure
from tests.benchmarks.rig import names, task

SLOTS = 8


def graph(bench):
    draw, scale = random.Random(1), bench.size(1, 0.01)
    ids, check = names(bench.size(200, 3)), 0.5 * scale
    seconds = {name: round(draw.uniform(1, 3) * scale, 3) for name in ids}
    needs = {
        name: draw.sample(ids[:at], min(at, draw.randint(0, 3))) for at, name in enumerate(ids)
    }
    # Each check differs from the others, as real ones do, so that no run can stand for another.
    tasks = [task(name, needs=needs[name], check=f"sleep {check} # {name}") for name in ids]
    with bench.daemon() as daemon:
        project = daemon.project(max_workers=SLOTS, max_checks=SLOTS)
        project.script({name: f"sleep {seconds[name]}" for name in ids})
        began = time.time()
        project.complete(*tasks)
        landed = project.events("task-finished")[-1]["time"]
        completed = project.events("completed")[-1]["time"]
        began = max(began, project.events("started")[0]["time"])
    path = {}
    for name in ids:
        path[name] = max((path[need] for need in needs[name]), default=0) + seconds[name] + check
    bound = max(*path.values(), sum(seconds.values()) / SLOTS, len(ids) * check / SLOTS)
    yield Figure(
        f"{len(ids)} tasks, until the last has landed",
        landed - began,
        "s",
        Against("critical path, or work / slots", bound, most=1.1),
    )
    # Every row must pass on the final tree, and cannot be tried before that exists.
    yield Figure(
        "The same, until GOAL_COMPLETE",
        completed - began,
        "s",
        Against("that bound", bound),
        Against("that bound and the final checks", bound + len(ids) * check / SLOTS, most=1.1),
    )


def batches(bench):
    ids = names(bench.size(24, 3))
    per_task = Against("one run for each task", len(ids), most=1 / 3)
    with bench.daemon() as daemon:
        runs, _ = _behind_verify(bench, daemon, ids, bad=None)
        yield Figure(f"Runs of `verify` for {len(ids)} tasks", runs, "runs", per_task)
        bad = ids[len(ids) // 2]
        runs, sent_back = _behind_verify(bench, daemon, ids, bad)
        assert sent_back == [bad], f"{sent_back} went back to their writers, not {bad} alone"
        yield Figure(
            "The same, singling out one bad task", runs, "runs", Against("tasks", len(ids))
        )


def _behind_verify(bench, daemon, ids, bad):
    """The run on the base commit is counted too. The bad task is mended by its second attempt."""
    project, draw, scale = daemon.project(), random.Random(1), bench.size(1, 0.01)
    runs = project.signals / "runs"
    verify = f"echo >> {runs}; sleep {3 * scale}; ! grep -qs bad t*.txt"
    project.policy(max_workers=SLOTS, max_checks=1, verify=verify)
    project.script({name: f"sleep {draw.uniform(1, 3) * scale:.3f}" for name in ids})
    if bad:
        project.script({bad: f"sleep {2 * scale}; echo bad > $task.txt; rm $stage/$task.sh"})
    project.complete(*map(task, ids))
    return len(runs.read_text()), [event["task"] for event in project.events("sent-back")]
