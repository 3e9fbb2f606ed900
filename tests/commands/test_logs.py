"""`logs` as a person sees it."""

import json

import anyio
import pytest

from agentflowd.providers import provider
from agentflowd.runners.logs import GAP
from agentflowd.views.logs import without_lines
from tests.support.daemon import task


def test_a_followed_log_waits_for_the_task_and_goes_through_its_retry(project):
    second_time = 'echo "try $ATTEMPT"; [ $ATTEMPT = 2 ] && touch b.txt'
    project.start(task("a", "await go; touch a.txt"), task("b", second_time, needs=["a"]))
    query = {"repo": str(project.repo.path), "task": "b", "follow": True}

    with project.daemon.http.stream("GET", "/v1/logs", params=query) as reply:
        project.signal("go")
        lines = [line.partition(" after")[0] for line in reply.iter_lines()]

    assert lines == [
        *("── L2: attempt 1 on route coding", "try 1", "── L2: failed"),
        *("── L3: attempt 2 on route coding", "try 2", "── L3: delivered"),
    ]


@pytest.mark.parametrize(
    ("seen", "rest"), [(0, f"a\nb\nc\n{GAP}z\n"), (1, f"b\nc\n{GAP}z\n"), (9, f"{GAP}z\n")]
)
def test_a_resumed_log_skips_what_was_seen_but_nothing_after_a_gap(seen, rest):
    async def texts():
        for text in ("a\nb\n", "c\n", GAP, "z\n"):
            yield text

    async def read():
        return "".join([text async for text in without_lines(seen, texts())])

    assert anyio.run(read) == rest


def test_an_agents_commands_and_result_read_as_words():
    def render(kind, **item):
        return provider("codex").render(json.dumps({"type": kind, "item": item}).encode())

    row = {"id": "A1", "status": "passed", "evidence": "Seen"}
    result = json.dumps({"contractDigest": "x", "outcome": "completed", "acceptance": [row]})

    assert render("item.started", command="/bin/bash -lc 'ls -l'") == "$ ls -l"
    assert (
        render("item.completed", type="agent_message", text=result)
        == "Result: completed\n  A1 passed: Seen"
    )
