"""A launch's life: started once, adopted, ended whole, and collected."""

import errno
import fcntl
import json
import os
import subprocess
from contextlib import contextmanager

import anyio
import psutil
import pytest

from agentflowd.ports import Placement, Unavailable
from agentflowd.runners.local import LocalRunner
from agentflowd.runners.machine import Machine
from tests.runners.rig import STUBBORN, release, until

pytestmark = pytest.mark.anyio

GATE = 'mkfifo "$AGENTFLOW_INBOX/gate"; echo ready; cat "$AGENTFLOW_INBOX/gate";'
RESULT = '"$AGENTFLOW_INBOX/result.json"'


async def test_a_worker_gets_its_contract_and_its_edits_are_collected(confined):
    ended = await confined.work(
        f'cat > prompt; rm README; cp "$AGENTFLOW_CONTRACT" {RESULT}; '
        "echo $AGENTFLOW_SLOT $AGENTFLOW_BASE; exit 7",
        prompt="é" * 200_000,
    )
    delivery = await confined.collect()

    assert (ended.ending, ended.status) == ("exited", 7)
    assert ended.last_words == f"{confined.bench.slot} {confined.base}"
    assert json.loads(delivery.result) == {"task": "L1"}
    assert not delivery.contract_changed
    assert confined.git("ls-tree", "--name-only", "refs/agentflow/root/L1") == "prompt"
    assert confined.git("show", f"{delivery.commit}:prompt") == "é" * 200_000


async def test_a_run_starts_once_however_often_it_is_asked_for(rig):
    job = await rig.job("echo once >> count")
    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(rig.runner.run, job)

    assert (await rig.runner.run(job)).status == 0
    assert rig.git("show", f"{(await rig.collect(job)).commit}:count") == "once"


async def test_a_run_that_was_stopped_first_never_starts(rig):
    job = await rig.job("touch ran")

    assert (await rig.runner.stop(job)).ending == "stopped"
    assert (await rig.runner.run(job)).ending == "stopped"
    assert (await rig.collect(job)).commit == rig.base


async def test_the_next_daemon_adopts_a_worker_with_its_worktree_and_slot(confined):
    rig = confined
    job = await rig.job(f"echo early > work; {GATE} exit 3")
    slot = rig.bench.slot
    await rig.start(job)
    rig.machine.spawner.close()

    async with Machine(rig.home) as machine:
        rig.open(machine)
        rig.runner.retain([job.launch])
        again = await rig.runner.prepare(Placement(launch="L1", start=rig.base, base=rig.base))
        other = await rig.check("echo $AGENTFLOW_SLOT")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(release, rig.inbox(job) / "gate")
            ended = await rig.runner.run(job)
        delivery = await rig.collect(job)
        await rig.runner.clean()

    assert again.slot == slot != int(other.output)
    assert ended.status == 3
    assert rig.git("show", f"{delivery.commit}:work") == "early"


async def test_no_two_runs_of_any_root_share_a_slot_and_a_freed_one_is_used_again(rig):
    other = LocalRunner(rig.home, rig.site("other"), rig.machine)
    placement = Placement(launch="L", start=rig.base, base=rig.base)
    slots = [(await runner.prepare(placement)).slot for runner in (rig.runner, other)]
    assert slots == [1, 2]
    assert (await rig.check("echo $AGENTFLOW_SLOT")).output == "3\n"

    await other.clean()
    assert (await rig.check("echo $AGENTFLOW_SLOT")).output == "2\n"


async def test_a_killed_wrapper_is_lost_only_with_its_processes_gone(confined):
    rig = confined
    job = await rig.job(f"{STUBBORN} sleep 600")
    await rig.start(job)
    rig.wrapper(job).kill()

    assert (await rig.runner.run(job)).ending == "lost"
    assert rig.processes() == []
    second = job.model_copy(update={"run": 2, "route": route_of(job, "ls")})
    assert (await rig.runner.run(second)).last_words.split() == ["README", "a", "b"]


def route_of(job, *command):
    return job.route.model_copy(update={"command": command})


@contextmanager
def stranger_in(folder):
    """A process that is not our own child, as the daemon's git is."""
    command = ["sh", "-c", "sh -c 'echo $$; exec cat'; :"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder) as sh:
        yield psutil.Process(int(sh.stdout.readline()))


async def test_a_stranger_in_the_worktree_keeps_a_lost_run_unknown_and_is_not_killed(rig):
    job = await rig.job("echo ready; sleep 600")
    await rig.start(job)
    with stranger_in(rig.worktree()) as stranger:
        rig.wrapper(job).kill()
        with pytest.raises(Unavailable, match=str(stranger.pid)):
            await rig.runner.run(job)
        assert stranger.status() != psutil.STATUS_ZOMBIE

    assert (await rig.runner.run(job)).ending == "lost"


async def test_a_worktree_in_use_is_not_given_out(rig):
    first = (await rig.check("cat .git")).output
    with stranger_in(rig.worktree("checks")):
        assert (await rig.check("cat .git")).output != first


async def test_a_shutdown_of_the_machine_is_an_interruption_and_no_failure(rig):
    job = await rig.job("echo ready; sleep 600")
    await rig.start(job)
    rig.wrapper(job).terminate()

    assert (await rig.runner.run(job)).ending == "lost"


async def test_a_probe_that_errors_is_unknown_and_the_later_result_counts(rig, monkeypatch):
    job = await rig.job(f"{GATE} echo {{}} > {RESULT}")
    await rig.start(job)
    wrapper = rig.wrapper(job)

    def broken(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", broken)
        with pytest.raises(Unavailable):
            await rig.runner.run(job)

    assert wrapper.is_running()
    await release(rig.inbox(job) / "gate")
    assert (await rig.runner.run(job)).status == 0
    assert (await rig.collect(job)).result == b"{}\n"


async def test_a_later_run_does_not_inherit_a_result(rig):
    await rig.work(f"echo {{}} > {RESULT}")
    await rig.runner.run(
        rig.last.model_copy(update={"run": 2, "route": route_of(rig.last, "true")})
    )

    assert (await rig.collect()).result is None


async def test_a_missing_program_did_not_start(confined):
    ended = await confined.work(["no-such-agent"])

    assert ended.ending == "not-started"
    assert "no-such-agent" in ended.last_words


async def test_a_changed_contract_is_noticed(rig):
    rig.approve(sandbox={"mode": "off"})
    await rig.work('rm -f "$AGENTFLOW_CONTRACT"; echo {} > "$AGENTFLOW_CONTRACT"')

    assert (await rig.collect()).contract_changed


async def test_a_launch_that_is_dropped_uncollected_is_ended_and_its_work_kept(rig):
    job = await rig.job("echo precious > work; echo ready; sleep 600")
    await rig.start(job)
    await rig.runner.clean()

    assert rig.processes() == []
    assert rig.git("show", "refs/agentflow/root/uncollected/L1:work") == "precious"
    assert not os.path.exists(rig.home.root_work("root"))


async def test_a_cancelled_check_has_ended_when_the_call_returns(confined):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(confined.check, f"{STUBBORN} sleep 600")
        await until(lambda: len(confined.processes()) > 3)
        tasks.cancel_scope.cancel()

    assert confined.processes() == []


async def test_a_check_can_signal_its_own_process_group(confined):
    assert (await confined.check("sleep 600 & trap '' TERM; kill 0")).passed


async def test_preparing_again_reports_a_stranger_and_leaves_the_worktree_alone(rig):
    job = await rig.job("true")
    worktree = rig.home.root_work("root") / "workers/0"
    (worktree / "notes").touch()
    with stranger_in(worktree) as stranger:
        bench = await rig.runner.prepare(
            Placement(launch=job.launch, start=rig.base, base=rig.base)
        )

    assert bench.foreign_processes == (stranger.pid,)
    assert (worktree / "notes").exists()
