import os

import pytest

from agentflowd.runners.machine import Machine
from agentflowd.runners.wrapper.order import WrapperOrder
from tests.runners.rig import write

pytestmark = pytest.mark.anyio


async def test_a_killed_fork_server_is_replaced(rig):
    await rig.check("true")
    fork_server = rig.machine.spawner._fork_server[0]
    fork_server.kill()
    fork_server.wait()

    assert (await rig.check("true")).passed


async def test_wrappers_start_without_a_scope_where_none_can_be_had(rig, monkeypatch):
    write(rig.top / "bin/systemd-run", f"#!/bin/sh\necho > {rig.top}/asked; exit 1\n")
    monkeypatch.setenv("PATH", f"{rig.top}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("INVOCATION_ID", "1")
    async with Machine(rig.home) as machine:
        record = await machine.run(WrapperOrder(["/bin/sh", "-c", "exit 5"], "/", {}, 60))

    assert record.status == 5 and (rig.top / "asked").exists()
