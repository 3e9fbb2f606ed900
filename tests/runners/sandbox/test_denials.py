import json
import tempfile

import pytest

from tests.runners.sandbox.test_sandbox import listening

pytestmark = pytest.mark.anyio


async def test_a_denied_write_is_explained_with_a_policy_line_that_lifts_it(confined):
    rig = confined
    (rig.top / "my data").mkdir()
    command = f"touch '{rig.top}/my data/file'"

    run, ended = await rig.check(command), await rig.work(command)

    line = f'writable = ["{rig.top}/my data"]'
    assert run.output.endswith(f"{line}\n") and ended.last_words.endswith(line)
    assert await rig.runner.run(rig.last) == ended
    assert (await rig.log(rig.last)).count(line) == 1
    rig.approve(sandbox={"writable": json.loads(line.partition("=")[2])})
    assert (await rig.check(command)).passed


async def test_a_hidden_socket_or_folder_is_explained_too(confined):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, listening(f"{folder}/db.sock") as path:
        said = await confined.check(f"echo Cannot connect at unix://{path}. Is it running?; false")
        wrote = await confined.check(f"echo > {folder}/file")

    assert said.output.endswith(f'sockets = ["{path}"]\n')
    assert wrote.output.endswith(f'writable = ["{folder}"]\n')


async def test_no_policy_line_is_offered_for_git_or_for_an_ordinary_error(confined):
    assert "git is read-only" in (await confined.check("echo > new; git add new")).output
    for command in (
        '"$PWD/README"',
        "/bin/sh -c ./README",
        "cat /etc/no-such-file",
        "echo https://example.com/x: permission denied; false",
    ):
        assert "agentflowd:" not in (await confined.check(command)).output
