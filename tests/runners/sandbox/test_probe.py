import os

import pytest

from agentflowd.core.common import Refusal
from agentflowd.runners.machine import Machine
from agentflowd.runners.wrapper import landlock
from tests.runners.rig import write
from tests.support.tools import missing

pytestmark = pytest.mark.anyio


async def test_without_bubblewrap_landlock_confines(rig, monkeypatch):
    await rig.confine("landlock")
    monkeypatch.setenv("PATH", str(rig.top))
    async with Machine(rig.home) as machine:
        assert (await machine.sandbox()).name == "landlock"


async def test_a_sandbox_that_does_not_confine_is_not_chosen_and_nothing_runs(rig, monkeypatch):
    if landlock.abi() == 0:
        missing("this is not Linux with Landlock")
    fake = '#!/bin/sh\nuntil [ "$1" = -- ]; do shift; done; shift; exec "$@"\n'
    folder = write(rig.top / "bin/bwrap", fake).parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    rig.approve(sandbox={"mode": "bubblewrap"})

    (blocker,) = await rig.runner.blockers({}, [])
    assert "it shows a hidden file" in blocker and 'mode = "off"' in blocker
    for attempt in (rig.check, rig.work):
        with pytest.raises(Refusal, match="No sandbox works"):
            await attempt(f"touch {rig.top}/ran")
    assert not (rig.top / "ran").exists()
