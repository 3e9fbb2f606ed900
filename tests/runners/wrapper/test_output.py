"""Capped logs, and the secrets that are kept out of them."""

import json
import os
import time

import anyio
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.model import Route
from agentflowd.runners import logs
from agentflowd.runners.wrapper import output
from tests.runners.rig import WRAPPER_BYTES, until, write

pytestmark = pytest.mark.anyio


async def test_a_flood_leaves_a_capped_log_with_its_head_and_tail_and_a_small_wrapper(rig):
    job = await rig.job(
        "echo first; head -c 100000000 /dev/zero; echo; printf 'bad \\377\\376\\n'; "
        "yes a-line-of-ordinary-length | head -c 100000000; head -c 9000000 /dev/zero >&2; "
        "echo; echo ready; sleep 600"
    )
    await rig.start(job)
    wrapper = rig.wrapper(job)
    with open(f"/proc/{wrapper.pid}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak * 1024 < WRAPPER_BYTES
    ended = await rig.runner.stop(job)

    text = await rig.log(job)
    assert text.startswith("first\n\0") and text.endswith("\nready\n")
    assert "[line cut]\nbad \ufffd\ufffd\n" in text and text.count(logs.GAP) == 1
    assert sum(f.stat().st_size for f in rig.home.state.rglob("log.*")) < 16 << 20
    assert ended.last_words.endswith("ready")


async def test_a_passed_on_value_reaches_the_program_and_nothing_that_is_kept(rig, monkeypatch):
    monkeypatch.setenv("TOKEN", 'sk-"quoted"-0123456789')
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter2hunter2@localhost/app")
    rig.approve(sandbox={"env": ["DATABASE_URL"]})
    program = (
        "import json, os, sys; t = os.environ['TOKEN']; print(len(t), t); "
        "print(json.dumps(t), file=sys.stderr); "
        "json.dump({'evidence': t}, open(os.environ['AGENTFLOW_INBOX'] + '/result.json', 'w'))"
    )
    ended = await rig.work(["python3", "-c", program], env=["TOKEN"])
    delivery = await rig.collect()
    run = await rig.check("echo $DATABASE_URL; echo $DATABASE_URL | cut -d: -f3")

    assert sorted(ended.last_words.split("\n")) == ['"[$TOKEN]"', "22 [$TOKEN]"]
    assert not any(b"0123456789" in f.read_bytes() for f in rig.home.state.rglob("log.*"))
    assert delivery.holds_secret and json.loads(delivery.result) == {"evidence": "[$TOKEN]"}
    assert run.output == "[$DATABASE_URL]\n[$DATABASE_URL]@localhost/app\n"


@given(
    st.lists(st.sampled_from([b"SECRET-VALUE", b"\n", b"\xff", b"x" * 9]), max_size=30),
    st.integers(1, 40),
)
def test_no_chunking_and_no_cut_lets_part_of_a_secret_through(pieces, size):
    text, tail = b"".join(pieces), output.Tail()
    lines = output.Lines(tail, {"SECRET-VALUE": "k"}, lambda _: None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(output, "MAX_LINE", 50)
        for start in range(0, len(text), size):
            lines.feed(text[start : start + size])
        lines.finish()

    assert not set(tail.text()) & set("SECRET-VALUE")
    assert tail.text().count("\n") == len(text.splitlines())


def threads():
    return {thread.id for thread in psutil.Process().threads()}


async def test_waiting_for_a_login_ends_when_its_files_change(rig):
    login = write(rig.home.login("claude") / "credentials", "old")
    os.utime(login, (1, 1))
    async with anyio.create_task_group() as tasks:
        waited = []

        async def wait():
            await rig.runner.await_login(Route(provider="claude"), time.time() - 1)
            waited.append(login.read_text())

        earlier = threads()
        tasks.start_soon(wait)
        await until(lambda: threads() - earlier)  # The watcher's.
        write(login.with_name("draft"), "new").rename(login)

    assert waited == ["new"]
