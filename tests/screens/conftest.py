import os

import pytest

from tests.screens.terminal import CLIENT, Screen, Tmux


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
