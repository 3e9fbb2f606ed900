import anyio
import psutil

from tests.support.daemon import eventually


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
    path.chmod(0o755)
    return path


async def soon(condition):
    return await anyio.to_thread.run_sync(eventually, condition)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
