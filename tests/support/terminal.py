"""A real terminal to type into and to read: tmux, on a private socket."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.daemon import eventually
from tests.support.tools import system_tool

CLIENT = [sys.executable, "-P", "-m", "agentflowctl"]


class Tmux:
    def __init__(self, socket, env):
        self.socket, self.env = socket, env
        self.program = system_tool("tmux")

    def __call__(self, *words):
        argv = [self.program, "-u", "-f", "/dev/null", "-S", self.socket, *map(str, words)]
        return subprocess.run(argv, env=self.env, capture_output=True, text=True).stdout

    def windows(self):
        return self("list-windows", "-a", "-F", "#{window_name}").split()

    def close(self):
        pids = self("list-panes", "-a", "-F", "#{pid} #{pane_pid}").split()
        left = []
        for pid in set(pids):
            with suppress(psutil.Error):
                left += psutil.Process(int(pid)).children(recursive=True)
        self("kill-server")
        for process in left:
            with suppress(psutil.Error):
                process.kill()


class Screen:
    """One program on a terminal. When it ends, the screen says `exit N`."""

    def __init__(self, tmux, folder, argv, columns, lines, env):
        self.tmux, self.name = tmux, f"screen{len(tmux.windows())}"
        self.target = f"={self.name}:"
        words = ["env", *(f"{name}={value}" for name, value in env.items()), *map(str, argv)]
        script = f'trap : INT; {shlex.join(words)}; echo "exit $?"; exec sleep 600'
        size = ("-x", columns, "-y", lines)
        tmux("new-session", "-d", "-s", self.name, *size, "-c", folder, "sh", "-c", script)

    def text(self, *options):
        return self.tmux("capture-pane", "-p", "-t", self.target, *options)

    def shows(self, *texts, options=("-J",)):
        def seen():
            shown = self.text(*options)
            return all(text in shown for text in texts) and shown

        try:
            return eventually(seen, 60)
        except AssertionError:
            pytest.fail(f"The screen never showed {texts}:\n{self.text()}")

    def press(self, *keys):
        self.tmux("send-keys", "-t", self.target, *keys)

    def type(self, line):
        self.press("-l", line)
        self.press("Enter")

    def close(self):
        self.tmux("kill-session", "-t", self.target)


@pytest.fixture
def terminals(tmp_path):
    """Opens the client, or another program, on a terminal in a project's repository."""
    servers = {}

    def open_screen(project, *words, program=CLIENT, columns=120, lines=40, **env):
        folder = project.daemon.folder
        if folder not in servers:
            socket = folder / f"{tmp_path.name[-12:]}.tmux"
            servers[folder] = Tmux(socket, project.daemon.env)
        return Screen(servers[folder], project.repo.path, [*program, *words], columns, lines, env)

    yield open_screen
    for server in servers.values():
        server.close()


@pytest.fixture
def paned(own_project):
    """A project whose daemon can reach no tmux or Herdr but the test's own."""
    daemon = own_project.daemon
    daemon.env |= {"TMUX_TMPDIR": str(daemon.folder), "HERDR_SOCKET_PATH": f"{daemon.folder}/herdr"}
    owners = daemon.folder / f"tmux-{os.getuid()}"
    owners.mkdir(mode=0o700)
    own_project.owners_tmux = Tmux(owners / "default", daemon.env)
    own_project.daemons_tmux = Tmux(daemon.home / "run" / "tmux.sock", daemon.env)
    yield own_project
    own_project.owners_tmux.close()
    own_project.daemons_tmux.close()
