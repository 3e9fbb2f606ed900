"""The entry point. `status` is answered here, before any library is loaded."""

import gc
import os
import sys

from agentflowctl import client


def main() -> None:
    try:
        if sys.argv[1:2] == ["status"] and (options := _plain_options(sys.argv[2:])) is not None:
            client.selection.choose(options.get("--root"), options.get("-w"), "--json" in options)
            client.status(line="--line" in options)
        _run_full_parser()
    except client.Finished as finished:
        sys.exit(finished.status)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _run_full_parser() -> None:
    # Nearly all that a command allocates is its libraries, in which the collector finds nothing.
    gc.set_threshold(200_000)
    from agentflowctl.cli import run

    try:
        run()
    finally:
        gc.freeze()


def _plain_options(words: list[str]) -> dict[str, str] | None:
    """None for anything unusual, which the full parser then explains."""
    options = {}
    while words:
        word, *words = words
        if word in ("--line", "--json"):
            options[word] = ""
        elif word in ("--root", "-w") and words:
            options[word], *words = words
        else:
            return None
    return options


if __name__ == "__main__":
    main()
