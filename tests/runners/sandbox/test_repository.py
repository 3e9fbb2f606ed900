import pytest

from agentflowd.core.model import Policy
from agentflowd.core.model.policy import Sandbox
from agentflowd.ports import Site
from agentflowd.runners.sandbox import repository
from tests.support.repos import Repo


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return Repo.create(tmp_path / "repo", {"a.txt": ""})


def faults(repo, **sandbox):
    places = {"git_dir": f"{repo.path}/.git", "checkout": str(repo.path), "path": ""}
    site = Site(key="goal", base="", policy=Policy(sandbox=Sandbox(**sandbox)), **places)
    return list(repository.faults(site, moves=False))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("remote.origin.url", "https://me:hunter2@git.example/a/b"),
        ("remote.origin.url", f"https://ghp_{'hunter2':x<36}@git.example/a/b"),
        ("url.https://me:hunter2@git.example/.insteadOf", "https://git.example/"),
        ("http.https://git.example/.extraHeader", "AUTHORIZATION: basic hunter2"),
    ],
)
def test_a_credential_in_gits_configuration_blocks_until_the_policy_opens_it(repo, key, value):
    repo.git("config", key, value)

    [fault] = faults(repo)

    assert ".git/config holds a password" in fault
    assert "hunter2" not in fault
    assert not faults(repo, readable=[".git/config"])


@pytest.mark.parametrize("url", ["https://me@git.example:8443/a/b", "git@git.example:a/b"])
def test_a_user_name_is_no_credential(repo, url):
    repo.git("config", "remote.origin.url", url)

    assert not faults(repo)
