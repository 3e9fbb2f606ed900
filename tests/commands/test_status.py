"""`status` and `why` as a person sees them, and the manual's status lines."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentflowd.views import status
from tests.simulation import by_hand
from tests.support.daemon import task
from tests.support.terminal import CLIENT, Tmux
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
    root = by_hand.ByHand(by_hand.task("a")).root
    shown = status.RootStatus(id="goal", repository="", state=root.phase, branch="")

    for platform, notes in (("linux", 0), ("darwin", 1)):
        monkeypatch.setattr(status, "sys", SimpleNamespace(platform=platform))
        assert sum("cannot ensure" in note for note in status._notes(root, shown)) == notes
