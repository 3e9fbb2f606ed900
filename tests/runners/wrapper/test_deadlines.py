import pytest

from agentflowd.runners import logs
from agentflowd.runners.wrapper.order import WrapperOrder
from tests.runners.test_local import RESULT

pytestmark = pytest.mark.anyio


async def test_a_worker_has_no_terminal_and_its_silence_ends_it_with_the_prompt_shown(confined):
    confined.approve(limits={"silence": 3})
    ended = await confined.work("printf 'Trust this folder? '; read x < /dev/tty || sleep 600")

    assert ended.ending == "silent"
    assert "Trust this folder?" in ended.last_words
    assert "/dev/tty" in ended.last_words


async def test_a_worker_that_lingers_after_a_complete_result_is_ended(rig):
    rig.runner.linger = 0.2
    ended = await rig.work(
        f"echo '{{' > {RESULT}; sleep 0.6; echo outlived; echo {{}} > {RESULT}; sleep 600"
    )

    assert (ended.ending, ended.status) == ("exited", None)
    assert "outlived" in ended.last_words
    assert (await rig.collect()).result == b"{}\n"


async def test_a_check_that_takes_too_long_is_ended_with_its_output(rig):
    rig.approve(limits={"check_timeout": 3})
    run = await rig.check("echo out; echo err >&2; sleep 600")

    assert (run.ending, run.output) == ("timed-out", "out\nerr\n")


async def marked(rig, script, silence=None):
    folder = rig.top / "run"
    folder.mkdir()
    markers = {"tool_opened": "^open", "tool_closed": "^close", "answered": "^answer"}
    order = WrapperOrder(["/bin/sh", "-c", script], "/", {}, 60, str(folder), **markers)
    record = await rig.machine.spawner.run(
        order._replace(silence=silence, linger=0.2, result=f"{folder}/result.json")
    )
    return record.ending, b"".join(logs.lines(folder)).split()


async def test_an_open_tool_call_is_not_silence(rig):
    script = "echo open; echo open; echo close; sleep 3.5; echo close; echo open >&2; sleep 600"

    ending, words = await marked(rig, script, silence=3)

    assert (ending, words.count(b"close")) == ("silent", 2)


async def test_an_agent_that_lingers_after_its_answer_is_ended(rig):
    assert await marked(rig, "echo open; echo answer; sleep 600") == (
        "exited",
        [b"open", b"answer"],
    )
