"""A real terminal to type into and to read: tmux, on a private socket."""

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
