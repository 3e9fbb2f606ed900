import os
from pathlib import Path

import pytest

from tests.runners.rig import PATH
from tests.support.tools import system_tool

pytestmark = pytest.mark.anyio


async def test_the_temporary_folder_is_on_disk_has_room_for_a_socket_and_goes_away(confined):
    rig = confined
    bind = "import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])"
    run = await rig.check(f"python3 -ISc '{bind}' $TMPDIR/{'s' * 70} && echo $TMPDIR")
    assert run.passed, run.output
    if rig.mode == "bubblewrap":
        assert (await rig.check("stat -c %d /tmp . | uniq | wc -l")).output == "1\n"
    else:
        await rig.runner.clean()
        assert not os.path.exists(run.output.strip())


@pytest.mark.thorough
async def test_java_writes_its_temporary_files_and_its_home(confined):
    rig, java = confined, Path(system_tool("java")).resolve()
    source = """class A { public static void main(String[] a) throws Exception {
        java.io.File.createTempFile("abc", "");
        System.exit(new java.io.File(System.getProperty("user.home"), ".m2").mkdir() ? 0 : 1);
    } }"""
    rig.path = f"{java.parent}:{PATH}"
    rig.approve({"A.java": source})

    run = await rig.check("java A.java && test -d ~/.m2")

    assert run.passed, run.output
