"""A stopped daemon, a full device and broken text each get a plain answer."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.daemon import PATIENCE, task


def test_the_status_line_does_not_wait_for_a_stopped_daemon(own_project):
    own_project.approve(task("a"))
    own_project.daemon.process.send_signal(signal.SIGSTOP)
    try:
        done = own_project.client("status", "--line")
        as_json = own_project.client("status", "--line", "--json")
    finally:
        own_project.daemon.process.send_signal(signal.SIGCONT)

    assert (done.returncode, done.stdout, done.stderr) == (3, "no answer\n", "")
    assert as_json.returncode == 3 and "no answer in 0.15 s" in as_json.stdout
    assert own_project.status()["state"] == "APPROVED"
    assert "Traceback" not in own_project.daemon.log


def in_a_shell(project, words, program="agentflowctl"):
    argv = ["sh", "-c", f'"$0" -P -m {program} {words}', sys.executable]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    return subprocess.run(argv, cwd=project.repo.path, env=project.daemon.env, **options)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_output_to_a_full_device_is_one_line_of_error(project):
    project.approve(task("a"))
    commands = ("status", "status --line", "events", "--version", "--help", "schema plan")
    for words in (*(f"{each} >/dev/full" for each in commands), "report --html /dev/full"):
        done = in_a_shell(project, words)
        [line] = done.stderr.splitlines()
        assert (done.returncode, "No space left on device" in line) == (1, True), words
    assert in_a_shell(project, "why nobody 2>/dev/full").returncode == 1
    done = in_a_shell(project, "--help >/dev/full", "agentflowd")
    assert done.stderr == "agentflowd could not write: No space left on device\n"


def test_closed_output_is_no_error(project):
    done = in_a_shell(project, "status >&-")

    assert (done.returncode, done.stderr) == (0, "")


def test_an_argument_that_is_not_utf8_is_refused_and_whole_characters_pass(project):
    project.approve(task("a"))

    assert "note: U+DCE9" in project.ctl("retry", "a", "--note", "caf\udce9", status=1)
    project.ctl("retry", "a", "--note", "\U0001f600")
