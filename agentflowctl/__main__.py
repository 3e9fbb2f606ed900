"""The entry point. `status` is answered here, before any library is loaded."""

import gc
import os
import sys

from agentflowctl import client


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The shell closed it.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    status = 0
    try:
        status = _run()
        sys.stdout.flush()  # At exit, Python would report a failure with a traceback.
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            status = 1
            _complain(error)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if "agentflowctl.cli" not in sys.modules:
        os._exit(status)  # Python's own tidying up would take longer than `status --line` did.
    sys.exit(status)


def _run() -> int:
    try:
        if sys.argv[1:2] == ["status"] and (options := _plain_options(sys.argv[2:])) is not None:
            client.selection.choose(options.get("--root"), options.get("-w"), "--json" in options)
            client.status(line="--line" in options)
        _run_full_parser()
    except client.Finished as finished:
        return finished.status
    except KeyboardInterrupt:
        return 130
    return 0


def _complain(error: OSError) -> None:
    from contextlib import suppress

    with suppress(OSError):
        sys.stdout.flush()
    cause = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    with suppress(OSError):
        print(f"agentflowctl could not read or write: {cause}", file=sys.stderr, flush=True)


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
