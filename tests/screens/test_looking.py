"""`status`, `why` and `logs` as a person sees them, and the manual's status lines."""

import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from agentflowd.providers import provider
from agentflowd.runners.logs import GAP
from agentflowd.views import status
from agentflowd.views.logs import without_lines
from tests.proof import driver
from tests.screens.terminal import CLIENT, Tmux
from tests.support.daemon import task
from tests.support.tools import system_tool

MANUAL = (Path(__file__).parents[2] / "docs" / "watching.md").read_text()
ASKS = """answer '{"outcome": "blocked", "question": "Which of all these many words is it?"}'"""


def test_output_is_coloured_and_wrapped_only_where_that_is_wanted(project, terminals):
    run = terminals(project, "run", project.plan(task("a"), task("b", ASKS)), "--yes")
    assert "\x1b[32ma: landed as" in run.shows("exit 2", options=["-e"]).replace("\x1b[49m", "")
    coloured = terminals(project, "status", columns=40)
    uncoloured = terminals(project, "status", NO_COLOR="1")

    assert "\x1b[32mdone" in coloured.shows("exit 0", options=["-e"])
    coloured.shows("Which of all these many words is\n      it?", 'skip b --reason "WHY"')
    assert "\x1b" not in uncoloured.shows("exit 0", options=["-e"])
    assert "\x1b" not in project.ctl("status")


def test_why_leads_to_the_request_at_the_start_of_a_chain(project):
    project.run(task("a", ASKS), task("b", needs=["a"]), task("c", needs=["b"]))

    said = project.ctl("why", "c")

    assert said.startswith("c is pending: waits for b\n")
    assert "blocked  a" in said and '$ agentflowctl answer R1 "YOUR ANSWER"' in said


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


@pytest.mark.parametrize(
    ("language", "file", "argv"),
    [
        ("tmux", "tmux.conf", "env -u TMUX tmux -u -S {socket} -f {file} new-session sh"),
        ("bash", "bashrc", "bash --noprofile --rcfile {file}"),
        ("zsh", ".zshrc", "zsh --no-global-rcs"),
        ("lua", "init.lua", "nvim -i NONE -u {file}"),
    ],
)
def test_the_manuals_status_lines_work(project, terminals, tmp_path, language, file, argv):
    system_tool({"lua": "nvim"}.get(language, language))
    (tmp_path / file).write_text(re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1])
    (tmp_path / "agentflowctl").write_text(f'#!/bin/sh\nexec {shlex.join(CLIENT)} "$@"\n')
    (tmp_path / "agentflowctl").chmod(0o755)
    project.approve(task("a"))
    (folder := project.repo.path / "it's $(a) folder").mkdir()
    socket = project.daemon.folder / "inner.tmux"
    words = [word.format(file=tmp_path / file, socket=socket) for word in argv.split()]
    program = ["sh", "-c", 'cd "$0" && exec "$@"', folder, *words]
    path = f"{tmp_path}:{project.daemon.env['PATH']}"

    screen = terminals(project, program=program, PATH=path, ZDOTDIR=tmp_path)
    try:
        screen.shows("goal APPROVED 0/1")
    finally:
        Tmux(socket, project.daemon.env).close()


def test_status_says_where_a_workers_end_cannot_be_ensured(monkeypatch):
    root = driver.Driver(driver.task("a")).root
    shown = status.RootStatus(id="goal", repository="", state=root.phase, branch="")

    for platform, notes in (("linux", 0), ("darwin", 1)):
        monkeypatch.setattr(status, "sys", SimpleNamespace(platform=platform))
        assert sum("cannot ensure" in note for note in status._notes(root, shown)) == notes
