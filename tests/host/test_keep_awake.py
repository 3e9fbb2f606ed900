import subprocess
import sys

import anyio
import pytest
from structlog.testing import capture_logs

from agentflowd.host.keep_awake import KeepAwake
from tests.host.helpers import alive, lines, script, soon
from tests.support.daemon import eventually

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform != "linux", reason="stands in for systemd-inhibit"),
]


@pytest.fixture
def held(owner_home):
    """Lists the locks taken, by an inhibitor that is refused "sleep" as over ssh."""
    script(
        owner_home / "bin/systemd-inhibit",
        '[ "$1" = --what=idle ] || { echo Access denied >&2; exit 1; }\n'
        'echo $$ >>"$HOME/held"; shift 3; "$@"',
    )
    return lambda: lines(owner_home / "held")


async def test_one_lock_is_held_while_any_root_works(held):
    awake = KeepAwake()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(awake.run)
        awake.need("a", True)
        awake.need("b", True)
        [first] = await soon(held)
        awake.need("a", False)
        awake.need("a", False)
        await anyio.wait_all_tasks_blocked()
        assert alive(first)
        awake.need("b", False)
        await soon(lambda: not alive(first))
        awake.need("a", True)
        await soon(lambda: len(held()) == 2)
        tasks.cancel_scope.cancel()
    assert not alive(held()[1])


async def test_missing_inhibitor_is_only_logged(owner_home):
    awake = KeepAwake()
    with capture_logs() as logged:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(awake.run)
            awake.need("a", True)
            await soon(lambda: logged)
            tasks.cancel_scope.cancel()
    assert [entry["cause"] for entry in logged] == ["systemd-inhibit: No such file or directory"]


def test_lock_dies_with_a_killed_daemon(held):
    program = (
        "import anyio; from agentflowd.host.keep_awake import KeepAwake; k = KeepAwake()\n"
        "k.need('a', True); anyio.run(k.run, backend_options={'use_uvloop': True})"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as daemon:
        try:
            [inhibitor] = eventually(held)
        finally:
            daemon.kill()
    eventually(lambda: not alive(inhibitor))
