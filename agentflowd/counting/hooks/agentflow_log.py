"""The log of one run of a Python runner, in the form that `counting/lines.py` reads."""

import os
from os import getpid, write  # Tests may replace these in `os`.


class Log:
    """While one is open, no other runner counts: neither in this process nor in its children."""

    @classmethod
    def open(cls, folder):
        if os.environ.get("AGENTFLOW_COUNT") != folder:
            return None
        try:
            return cls(folder)
        except OSError:
            return None

    def __init__(self, folder):
        path = os.path.join(folder, os.urandom(8).hex() + ".lines")
        self.file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self.folder = os.environ.pop("AGENTFLOW_COUNT")
        self.process = getpid()

    def say(self, word, *names):
        if getpid() != self.process:  # A test has forked, or the log is closed.
            return
        text = "".join(word + "\t" + name.replace("\n", " ") + "\n" for name in names)
        try:
            write(self.file, text.encode("utf-8", "backslashreplace"))
        except OSError:
            pass

    def close(self):
        self.process = None
        os.environ["AGENTFLOW_COUNT"] = self.folder
        try:
            os.close(self.file)
        except OSError:
            pass
