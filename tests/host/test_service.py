import os
import socket

import anyio
import pytest

from agentflowd.host.service import report_alive

pytestmark = pytest.mark.anyio


async def test_manager_hears_ready_then_the_watchdog(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "manager")
    monkeypatch.setenv("WATCHDOG_USEC", "30000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("manager")
        manager.settimeout(60)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(report_alive)
            heard = [await anyio.to_thread.run_sync(manager.recv, 99) for _ in range(3)]
            tasks.cancel_scope.cancel()
    assert heard == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert not {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"} & os.environ.keys()


async def test_without_a_manager_there_is_nothing_to_wait_for(monkeypatch):
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
    with anyio.move_on_after(60) as waiting:
        await report_alive()
    assert not waiting.cancelled_caught
