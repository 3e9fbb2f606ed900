"""Finds the outside programs that tests run."""

import os
import shutil
from pathlib import Path

import pytest

# .ci/install-tools fills this folder. It is not under /tmp, which the sandbox replaces.
TOOLS = Path(os.environ.get("AGENTFLOW_TEST_TOOLS", "/var/tmp/agentflow-tools"))


def missing(reason):
    """Skip for a user; in CI a missing tool is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def system_tool(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")


def scratch_tool(name):
    """A copy installed for the tests alone, never the one that the machine's user works with."""
    path = TOOLS / "bin" / name
    return path if path.exists() else missing(f"{name} is not installed: run .ci/install-tools")
