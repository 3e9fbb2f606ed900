"""How much room folders take, and the most that they took while something ran."""

import subprocess
import threading
import time
from contextlib import contextmanager


def megabytes(*folders):
    """`du` counts a file with several links once."""
    found = subprocess.run(["du", "-sck", *folders], capture_output=True)
    return int(found.stdout.split()[-2]) * 1024 / 1e6


@contextmanager
def sampled(measure):
    """Gives a growing list. Measuring gets a twentieth of the time, so as not to slow the work."""
    samples, over = [], threading.Event()

    def sample():
        pause = 0
        while not over.wait(max(1, pause)):
            began = time.monotonic()
            samples.append(measure())
            pause = 19 * (time.monotonic() - began)

    (sampling := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        over.set()
        sampling.join()
    samples.append(measure())
