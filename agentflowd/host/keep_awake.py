"""Keeps the machine from going to sleep while any root works."""

import subprocess
import sys

import anyio
import structlog

log = structlog.get_logger()


def _inhibitors() -> list[list[str]]:
    """Each holds its lock until `cat` reads the end of our pipe, so it dies with the daemon."""
    if sys.platform == "darwin":
        return [["/usr/bin/caffeinate", "-i", "/bin/cat"]]
    # Without a local login, polkit may refuse "sleep" and still grant "idle".
    return [
        ["systemd-inhibit", f"--what={what}", "--who=agentflowd", "--why=Agents are working", "cat"]
        for what in ("idle:sleep", "idle")
    ]


class KeepAwake:
    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._changed = anyio.Event()

    def need(self, key: str, busy: bool) -> None:
        if busy != (key in self._busy):
            self._busy ^= {key}
            self._changed.set()

    async def run(self) -> None:
        while True:
            await self._until(busy=True)
            async with anyio.create_task_group() as holding:
                holding.start_soon(_hold)
                await self._until(busy=False)
                holding.cancel_scope.cancel()

    async def _until(self, *, busy: bool) -> None:
        while bool(self._busy) != busy:
            self._changed = anyio.Event()
            await self._changed.wait()


async def _hold() -> None:
    for command in _inhibitors():
        try:
            async with await anyio.open_process(
                command, stdout=subprocess.DEVNULL, start_new_session=True
            ) as inhibitor:
                assert inhibitor.stdin and inhibitor.stderr
                try:
                    await inhibitor.wait()
                finally:
                    # Let it end `cat` and itself; one that hangs is killed on leaving the block.
                    with anyio.move_on_after(1, shield=True):
                        await inhibitor.stdin.aclose()
                        await inhibitor.wait()
                cause = (await anext(inhibitor.stderr, b"")).decode(errors="replace").strip()
        except OSError as error:
            cause = f"{command[0]}: {error.strerror}"
    log.info("cannot keep the machine awake", cause=cause)
