import anyio
import pytest

from tests.runners.rig import release

pytestmark = pytest.mark.anyio


async def test_following_a_log_gives_lines_as_they_come_and_ends_once_the_work_is_saved(rig):
    job = await rig.job('mkfifo "$AGENTFLOW_INBOX/g"; echo one; cat "$AGENTFLOW_INBOX/g"; echo two')
    seen = []

    async def deliver():
        await rig.runner.run(job)
        await rig.runner.collect(job.launch, "refs/agentflow/followed", [job.base])

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(deliver)
        async for text in rig.runner.log(job.launch, follow=True, raw=False):
            seen.append(text)
            if text == "one\n":
                await release(rig.inbox(job) / "g")

    assert seen == ["one\n", "two\n"]
