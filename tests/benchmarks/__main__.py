"""Measures the controller's own cost, each figure beside its floor and its peer."""

import argparse
import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks import footprint, growth, handoff, reading, replay, scheduling, transitions
from tests.benchmarks.rig import Bench, install
from tests.support.tools import TOOLS

ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (
        *(handoff.handoff, handoff.handoff_large, scheduling.graph, scheduling.batches),
        *(reading.commands, reading.socket),
        *(transitions.transitions, transitions.large_root, transitions.restart),
        *(footprint.footprint, footprint.launches),
        *(growth.many_tasks, growth.many_roots, growth.long_output, growth.long_journal),
        *(growth.many_files, growth.large_skill, growth.large_beads, growth.limits),
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--quick", action="store_true", help="tiny inputs; figures mean nothing")
    parser.add_argument("--programs", type=Path, help="an install's bin/; default: a fresh install")
    parser.add_argument("--peers", type=Path, default=TOOLS / "peers", help="see install-peers")
    parser.add_argument("--keep", action="store_true", help="leave each daemon's home for a look")
    replay.add_options(parser)
    options = parser.parse_args()
    rows = ROWS | {"replay": partial(replay.replay, options=options)}
    if unknown := [name for name in options.rows if name not in rows]:
        parser.error(f"there is no row {unknown[0]!r}: choose from {', '.join(rows)}")
    if ("replay" in options.rows) != bool(options.repository):
        parser.error("the row `replay` and --repository need each other")
    if options.repository and not options.repository.is_dir():
        parser.error(f"--repository: {options.repository} is not a folder")
    if options.commits < 2 or options.think < 0:
        parser.error("--commits must be at least 2, and --think at least 0")
    missed, absent = [], set()
    with tempfile.TemporaryDirectory(prefix="agentflow-install-", dir="/var/tmp") as folder:
        programs = (options.programs or install(Path(folder))).absolute()
        bench = Bench(programs, options.peers, options.quick, options.keep)
        print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
        for name in options.rows or ROWS:
            print(f"\n[{name}] load {os.getloadavg()[0]:.1f}", flush=True)
            for figure in rows[name](bench):
                print(figure, flush=True)
                missed += [figure.name] * figure.missed
                absent |= {other.name for other in figure.against if other.value is None}
    if absent:
        print(f"\nNot compared, since they are not installed: {'; '.join(sorted(absent))}")
    print(f"\nMissed: {'; '.join(missed)}" if missed else "\nNo target was missed.")
    sys.exit(2 if missed and not options.quick else 0)


if __name__ == "__main__":
    main()
