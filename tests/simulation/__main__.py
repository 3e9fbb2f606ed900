"""Runs many seeds, or tells the story of one: `python -m tests.simulation --help`."""

import argparse
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.story import storm_then_calm
from tests.simulation.world import Simulation


def attempt(seed):
    simulation = Simulation(seed)
    try:
        simulation.run(storm_then_calm)
    except Exception as error:
        return simulation, error
    return simulation, None


def summarise(seed):
    simulation, error = attempt(seed)
    totals = Counter(
        events=len(simulation.judge.records),
        restarts=simulation.root.epoch - 1 if simulation.root else 0,
    )
    return seed, totals, error and f"{type(error).__name__}: {error}"[:200]


def tell(seed):
    simulation, error = attempt(seed)
    for record in simulation.judge.records:
        data = record.event.model_dump_json(exclude={"grant"}, exclude_defaults=True)
        width = None if record.event.kind == "approved" else 200
        print(f"{record.seq:4} {record.at % 1e6:10.3f} {record.event.kind} {data[:width]}")
    print("What befell it:", dict(simulation.fate.happened))
    if error:
        traceback.print_exception(error)
    return bool(error)


def search(seeds, jobs):
    began, totals, failures = time.monotonic(), Counter(), 0
    with ProcessPoolExecutor(jobs) as pool:
        for done, (seed, counts, error) in enumerate(pool.map(summarise, seeds, chunksize=10), 1):
            totals += counts
            if error:
                failures += 1
                print(f"seed {seed} fails: {error}", flush=True)
            if done % 500 == 0 or done == len(seeds):
                print(
                    f"{done} of {len(seeds)} seeds, {failures} failed: {totals['events']} events, "
                    f"{totals['restarts']} restarts, {time.monotonic() - began:.0f} s",
                    flush=True,
                )
    if failures:
        print("`python -m tests.simulation --seed N` shows a seed's journal and its failure.")
    return bool(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many (default 10,000)")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes to use")
    parser.add_argument("--seed", type=int, help="print this seed's journal instead")
    options = parser.parse_args()
    if options.seed is not None:
        sys.exit(tell(options.seed))
    sys.exit(search(range(options.first, options.first + options.seeds), options.jobs))
