import pytest

from tests.runners.rig import STUBBORN

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("how", ["exited", "stopped", "timed-out"])
async def test_no_process_outlasts_its_run(confined, how):
    rig = confined
    job = await rig.job(STUBBORN + ("" if how == "exited" else "sleep 600"))
    if how == "timed-out":
        job = job.model_copy(update={"timeout": 0.5})
    if how == "stopped":
        await rig.start(job)
        assert len(rig.processes()) >= 3

    ended = await (rig.runner.stop if how == "stopped" else rig.runner.run)(job)

    assert ended.ending == how
    assert rig.processes() == []


async def test_a_stopped_worker_can_run_its_handler(confined):
    job = await confined.job("trap 'echo saved; exit' TERM; echo ready; sleep 600 & wait")
    await confined.start(job)

    assert (await confined.runner.stop(job)).last_words.endswith("saved")
