"""`python -m tests.campaign` kills the real daemon 1,000 times."""

import argparse
import time

from tests.campaign.kills import campaign

parser = argparse.ArgumentParser(prog="python -m tests.campaign")
parser.add_argument("--kills", type=int, default=1000, help="how many (default 1,000)")
parser.add_argument("--seed", type=int, default=0, help="chooses the plans and the moments")
options, began = parser.parse_args(), time.monotonic()


def report(line):
    print(f"{line}, {time.monotonic() - began:.0f} s", flush=True)


campaign(options.kills, options.seed, report)
print("No work was lost, no launch doubled and no process left.")
