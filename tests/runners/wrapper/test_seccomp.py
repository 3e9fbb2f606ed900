"""The real agents under Ubuntu 24.04's Landlock, where seccomp denies Unix sockets."""

import json
import os

import pytest

from agentflowd.core.launch.handoff import answer_schema
from agentflowd.core.model import Route
from agentflowd.runners.sandbox.backends import Landlock
from tests.support.model_server import AGENTS, ModelServer, Work

pytestmark = pytest.mark.anyio

CONTRACT = {"task": "a", "role": "coding", "contractDigest": "sha256:1", "acceptanceIds": ["A1"]}


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.sample("claude")
async def test_an_agent_edits_and_answers(rig, agent, monkeypatch):
    with ModelServer(lambda _: Work(["echo hello > a.txt"])) as server:
        variables = server.environment(agent)
        rig.path = variables.pop("PATH")
        for name in os.environ.keys() - {"HOME", "PATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        await rig.confine("landlock")
        rig.machine._sandboxes["landlock"] = Landlock(4)

        ended = await rig.work(
            "",
            route=Route(**server.route(agent)),
            contract=json.dumps(CONTRACT),
            answer_schema=answer_schema("a", "sha256:1", ("A1",), None),
        )
    delivery = await rig.collect()

    assert ended.status == 0, ended
    assert json.loads(delivery.result)["outcome"] == "completed"
    assert rig.git("show", f"{delivery.commit}:a.txt") == "hello"
