import pytest

from agentflowd.core.model.facts import MAX_RESULT_BYTES
from tests.runners.test_local import RESULT

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("ln -s /etc/passwd", "symlink"),
        ("mkfifo", "not-a-file"),
        ("mkdir", "not-a-file"),
        (f"head -c {MAX_RESULT_BYTES + 1} /dev/zero >", "oversized"),
        (f"head -c {MAX_RESULT_BYTES} /dev/zero >", None),
    ],
)
async def test_a_result_is_read_only_from_a_plain_file_within_the_limit(rig, script, why):
    await rig.work(f"{script} {RESULT}")
    delivery = await rig.collect()

    assert delivery.unreadable == why
    assert (delivery.result is None) == (why is not None)
