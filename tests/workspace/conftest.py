import pytest

from agentflowd.workspace.git import Repository
from agentflowd.workspace.pool import Pool
from tests.support.repos import Repo


@pytest.fixture(autouse=True)
def no_user_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "EMAIL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": "one\n", "src/b.txt": "two\n", ".gitignore": "*.log\n.env\nbuild/\n"}
    return Repo.create(tmp_path / "my prój", files)


@pytest.fixture
def base(repo):
    return repo.git("rev-parse", "HEAD")


@pytest.fixture
def repository(repo):
    return Repository(repo.git_dir)


@pytest.fixture
def pool(repository, tmp_path):
    return Pool(repository, tmp_path / "pool")


@pytest.fixture
def tripwire(tmp_path):
    """A command that leaves a file behind, and that file."""
    script, mark = tmp_path / "tripwire", tmp_path / "tripped"
    script.write_text(f"#!/bin/sh\necho \"$0 $*\" >> '{mark}'\n")
    script.chmod(0o755)
    return script, mark
