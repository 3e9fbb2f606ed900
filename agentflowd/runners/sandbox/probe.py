"""Chooses a back end by running a program in each, and seeing what it can do."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agentflowd.core.common import Refusal
from agentflowd.runners.network import reach
from agentflowd.runners.sandbox import system
from agentflowd.runners.sandbox.access import Access
from agentflowd.runners.sandbox.backends import Backend, Bubblewrap, Landlock, Seatbelt
from agentflowd.runners.wrapper import landlock
from agentflowd.runners.wrapper.order import ExitRecord, WrapperOrder

_TRIAL = """
echo > written || exit
(read line < ../hidden/key) 2>/dev/null && { echo it shows a hidden file; exit 1; }
(echo > ../outside) 2>/dev/null && { echo it allows a write outside; exit 1; }
exit 0
"""
_OVERLAY_TRIAL = "test ! -e gone && rm -r old && mkdir old && test ! -e old/file"


async def probe(
    mode: str, scratch: Path, run: Callable[[WrapperOrder], Awaitable[ExitRecord]]
) -> Backend:
    faults: dict[str, str] = {}
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        top = Path(name).resolve()
        for folder in ("open", "hidden"):
            (top / folder).mkdir()
        (top / "hidden/key").write_text("key\n")
        access = system.access()
        access.grant("hide", top)
        access.grant("write", top / "open")
        order = WrapperOrder(["/bin/sh", "-c", _TRIAL], f"{top}/open", {}, timeout=60)
        for kind, candidate in _candidates():
            if mode not in ("auto", kind):
                continue
            if isinstance(candidate, str):
                faults[kind] = candidate
                continue
            network = reach.NOTHING if candidate.limits_network else None
            record = await run(candidate.confine(order._replace(network=network), access))
            if record.status == 0 and isinstance(candidate, Bubblewrap):
                trial = order._replace(argv=["/bin/sh", "-c", _OVERLAY_TRIAL], network=network)
                has_overlays = (
                    _lay_under(top, access)
                    and (await run(candidate.confine(trial, access))).status == 0
                )
                return replace(candidate, overlays=has_overlays)
            if record.status == 0:
                return candidate
            faults[kind] = record.output.strip() or record.ending
    why = "; ".join(f"{kind}: {fault}" for kind, fault in faults.items())
    raise Refusal(
        "no-sandbox",
        f"No sandbox works here ({why or f'{mode} is for another system'}). Install bubblewrap or "
        'set `mode = "auto"` under [sandbox]; `mode = "off"` runs workers unconfined.',
    )


def _lay_under(top: Path, access: Access) -> bool:
    for folder in ("lower/old/file", "lower/gone", "work"):
        (top / folder).mkdir(parents=True)
    access.place("write", top / "open", f"{top}/open")
    access.beneath[f"{top}/open"] = f"{top}/lower", f"{top}/work"
    with suppress(OSError):
        os.mknod(top / "open/gone", stat.S_IFCHR, 0)
        return True
    return False


def _candidates() -> Iterator[tuple[str, Backend | str]]:
    """The best first; a string says why one is out of the question."""
    if sys.platform == "darwin":
        yield Seatbelt.name, Seatbelt()
        return
    abi = landlock.abi()
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    bwrap = shutil.which("bwrap", path=path)
    if bwrap and abi >= landlock.SCOPE_ABI:
        yield Bubblewrap.name, Bubblewrap(bwrap, abi)  # A setuid bwrap cannot start under it.
    yield Bubblewrap.name, Bubblewrap(bwrap) if bwrap else "bwrap is not on the daemon's PATH"
    if bwrap:
        yield Bubblewrap.name, Bubblewrap(bwrap, limits_network=False)
    too_old = f"the kernel offers ABI {abi}, and {landlock.OLDEST_ABI} (Linux 6.2) is needed"
    yield Landlock.name, Landlock(abi) if abi >= landlock.OLDEST_ABI else too_old
