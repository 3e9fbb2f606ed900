"""A route's program is the approved one, wherever it lies."""

import tempfile
from pathlib import Path

import pytest

from agentflowd.core.model import Route
from agentflowd.ports import Placement
from tests.runners.rig import PATH, write

pytestmark = pytest.mark.anyio


def judge(verdict):
    return {
        "tools/judge.py": "import verdict\n",
        "tools/verdict.py": f"print('{verdict}')\n",
        "tools/judge.sh": f"#!/bin/sh\necho {verdict}\n",
    }


@pytest.mark.parametrize(
    "command",
    [
        ["python3", "tools/judge.py"],
        ["python3", "-u", "-m", "tools.verdict"],
        ["python3", "-c", "import tools.verdict"],
        ["./tools/judge.sh"],
        ["env", "A=1", "sh", "tools/judge.sh"],
        ["sh", "-c", "test -e README && python3 -u tools/judge.py"],
        ["sh", "-ec", "exec tools/judge.sh"],
        ["sh", "-c", 'sh "${1#*=}"', "sh", "--script=tools/judge.sh"],
        ["python3", "{repo}/tools/judge.py"],
    ],
    ids=" ".join,
)
async def test_no_task_can_change_the_program_that_judges_it(rig, command):
    rig.approve(judge("approved"))
    tampered = rig.commit(judge("tampered"))
    job = await rig.job([word.replace("{repo}", str(rig.repo)) for word in command], role="review")
    await rig.runner.prepare(Placement(launch=job.launch, start=tampered, base=rig.base))

    assert await rig.runner.blockers({"review": job.route}, []) == []
    assert (await rig.runner.run(job)).last_words == "approved"


async def test_a_file_that_a_script_only_edits_is_the_worktree_s(rig):
    rig.approve({"src/a.py": "1\n"})
    await rig.work("echo 2 >> src/a.py; cp src/a.py README")

    assert rig.git("show", f"{(await rig.collect()).commit}:README") == "1\n2"


async def test_every_blocker_is_reported_with_its_fix(rig):
    write(rig.repo / "uncommitted", "")
    script = write(rig.top / "agent", "#!/usr/bin/env no-such-runtime\n")
    commands = {
        "absent": ["python3", "tools/review.py"],
        "uncommitted": ["sh", "uncommitted"],
        "unknown": ["no-such-agent"],
        "runtime": [str(script)],
    }
    rig.approve(sandbox={"writable": [str(rig.top / "nowhere")]})

    blockers = await rig.runner.blockers(
        {name: Route(provider="command", command=argv) for name, argv in commands.items()},
        ["sh", "no-such-tool"],
    )

    expected = [
        "Route absent: tools/review.py is not in the approved commit",
        "Route uncommitted: uncommitted is not in the approved commit",
        "A task needs no-such-tool,",
        "Route unknown needs no-such-agent,",
        "Route runtime needs no-such-runtime",
        f"`sandbox.writable` names {rig.top}/nowhere",
    ]
    assert [b[: len(e)] for b, e in zip(blockers, expected, strict=True)] == expected


async def test_a_relative_entry_of_path_finds_no_route_s_program(rig):
    rig.path = f".:{PATH}"
    rig.approve({"agent": "#!/bin/sh\n"})

    assert (await rig.work(["agent"])).ending == "not-started"


async def test_programs_under_tmp_and_in_an_agent_s_folder_run_and_nothing_beside_them_shows(
    confined,
):
    rig = confined
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as tools,
        tempfile.TemporaryDirectory(dir="/tmp") as scripts,
        tempfile.TemporaryDirectory(dir="/tmp") as unrelated,
    ):
        agent = rig.top / "owner/.claude/local/node_modules"
        write(agent / "native/word", "native")
        write(agent / "cli/run", f'#!/bin/sh\ncat {agent}/native/word "$@"\n')
        Path(tools, "bin").mkdir()
        Path(tools, "bin/agent").symlink_to(agent / "cli/run")
        argument = write(Path(scripts, "word"), " argument")
        hidden = [write(Path(unrelated, "x"), "!"), write(rig.top / "owner/.claude/login", "!")]
        rig.path = f"{tools}/bin:{PATH}"
        rig.approve()

        assert (await rig.work(["agent", str(argument)])).last_words == "native argument"
        assert (await rig.check(f"agent {hidden[0]} {hidden[1]} 2>&-; :")).output == "native\n"
