import os
import re
import signal

import psutil
import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.daemon",
    "tests.support.github",
    "tests.support.selection",
    "tests.support.terminal",
    "tests.support.webhook",
]

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

OWNERS_VARIABLES = re.compile(
    r"(GIT|XDG|AGENTFLOW|DBUS|GH|GITHUB|BD|BEADS)_.*|(?i:.*_proxy)"
    r"|TMUX|INVOCATION_ID|NO_COLOR|FORCE_COLOR|COLUMNS|LINES"
)


@pytest.fixture(scope="session", autouse=True)
def neutral_surroundings(tmp_path_factory):
    """Nothing depends on the settings of whoever runs the tests, or on how they were started."""
    # A shell starts a background job with SIGINT ignored, which every child would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(filter(OWNERS_VARIABLES.fullmatch, os.environ)):
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def no_remembered_processes():
    """psutil would take a new process for the earlier one that had its id."""
    psutil.process_iter.cache_clear()


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def owner_home(tmp_path, monkeypatch):
    """A scratch HOME, with an empty folder as the whole PATH."""
    home = tmp_path / "owner"
    (home / ".config/agentflow").mkdir(parents=True)
    (home / "bin").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("no_proxy", "*")
    return home
