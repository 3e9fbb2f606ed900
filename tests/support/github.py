"""Fixtures for a loopback GitHub, and for a daemon and a project that use it."""

import pytest

from tests.support.daemon import Project, scratch_daemon
from tests.support.github_server import GitHubServer


@pytest.fixture
def server(tmp_path):
    with GitHubServer(tmp_path / "github") as server:
        yield server


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    """A daemon whose GitHub is the loopback server. A module shares both, to save their start."""
    with GitHubServer(tmp_path_factory.mktemp("github")) as server, scratch_daemon() as daemon:
        daemon.env |= server.env
        yield server, daemon


@pytest.fixture
def github(wired):
    server, _ = wired
    server.reset()
    yield server
    assert not server.violations


@pytest.fixture
def hosted(wired, github, tmp_path):
    """A project whose `origin` is on that GitHub, and whose policy permits gates."""
    project = Project(wired[1], tmp_path)
    project.repo.git("remote", "add", "origin", str(github.remote))
    project.repo.git("push", "origin", "main")
    project.policy(permissions={"push": True, "hosted_tests": True})
    yield project
    if project.daemon.process:
        project.daemon.retire_roots()
