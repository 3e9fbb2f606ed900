import socket

import pytest

from agentflowd.core.common import Refusal
from agentflowd.ports import Unavailable
from agentflowd.workspace.git import Repository
from agentflowd.workspace.remote import Remote
from tests.support.repos import Repo

pytestmark = pytest.mark.anyio


@pytest.fixture
def repo(tmp_path, server, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    repo = Repo.create(tmp_path / "repo", {"README.md": "A project\n"})
    repo.git("remote", "add", "origin", str(server.remote))
    return repo


@pytest.fixture
def remote(repo):
    return Remote(Repository(str(repo.git_dir)), "origin")


async def test_pushing_a_commit_that_the_branch_already_holds_moves_nothing(repo, remote):
    older, newer = repo.git("rev-parse", "HEAD"), repo.commit({"a.txt": "a"})
    for commit in (newer, newer, older):
        await remote.push(commit, "work")
        assert await remote.tip("work") == newer


async def test_push_that_the_server_declines_is_refused_in_its_words(repo, remote, server):
    hook = server.remote / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho 'Commits must be signed'; exit 1\n")
    hook.chmod(0o755)
    with pytest.raises(Refusal, match="Commits must be signed"):
        await remote.push(repo.git("rev-parse", "HEAD"), "work")


async def test_server_that_is_down_is_unavailable_and_no_password_is_shown(repo, remote):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}/acme/widgets.git"
        repo.git("remote", "set-url", "origin", url)
        with pytest.raises(Unavailable) as error:
            await remote.push(repo.git("rev-parse", "HEAD"), "work")
    assert "secret" not in str(error.value)
