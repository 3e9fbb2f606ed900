"""Nothing here opens a connection."""

import pytest

from agentflowd.core.common import Refusal
from agentflowd.github.address import Address, find_token, locate

pytestmark = pytest.mark.anyio
CLOUD = Address("https://api.github.com", "acme/widgets")
SERVER = Address("https://git.example.invalid/api/v3", "acme/widgets")
TOKENS = {"GH_TOKEN": "gh", "GITHUB_TOKEN": "github", "GH_ENTERPRISE_TOKEN": "enterprise"}


@pytest.fixture
def env(tmp_path):
    return {"PATH": str(tmp_path)}


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    ("remote", "api"),
    [
        ("https://github.com/acme/widgets.git", CLOUD.api),
        ("https://me:secret@GitHub.com/acme/widgets/", CLOUD.api),
        ("git@github.com:acme/widgets.git", CLOUD.api),
        ("ssh://git@ssh.github.com:443/acme/widgets", CLOUD.api),
        ("https://corp.ghe.com/acme/widgets", "https://api.corp.ghe.com"),
        ("ssh://git@git.example.invalid:2222/acme/widgets.git", SERVER.api),
        ("https://example.invalid:8443/acme/widgets", "https://example.invalid:8443/api/v3"),
        ("https://notgithub.com/acme/widgets", "https://notgithub.com/api/v3"),
    ],
)
async def test_api_follows_from_the_remote(remote, api, env):
    assert await locate(remote, env) == Address(api, "acme/widgets")


async def test_ssh_alias_is_resolved(tmp_path, env):
    program(tmp_path, "ssh", '[ "$*" = "-G -- work" ] && echo "hostname github.com"')
    assert await locate("work:acme/widgets.git", env) == CLOUD


async def test_named_api_wins_over_the_remote(env):
    address = await locate("git@github.com:acme/widgets", env | {"GITHUB_API_URL": SERVER.api})
    assert (address, address.graphql) == (SERVER, "https://git.example.invalid/api/graphql")


@pytest.mark.parametrize(
    ("remote", "repository"),
    [("/srv/acme/widgets.git", ""), ("https://me:secret@github.com/x", ""), ("", "../user")],
)
async def test_what_names_no_repository_is_refused_without_its_password(remote, repository, env):
    with pytest.raises(Refusal) as refusal:
        await locate(remote, env, repository)
    assert "secret" not in refusal.value.message


async def test_each_kind_of_host_gets_its_own_token(env):
    assert await find_token(CLOUD, env | TOKENS) == "gh"
    assert await find_token(CLOUD, env | TOKENS | {"GH_TOKEN": ""}) == "github"
    assert await find_token(SERVER, env | TOKENS | {"GH_HOST": SERVER.host}) == "enterprise"


async def test_host_that_only_a_remote_names_gets_no_token_from_the_environment(tmp_path, env):
    program(tmp_path, "gh", 'echo "$GH_ENTERPRISE_TOKEN$GH_TOKEN"')
    with pytest.raises(Refusal, match=r"gh auth login --hostname git\.example\.invalid"):
        await find_token(SERVER, env | TOKENS)


async def test_gh_is_asked_when_the_environment_has_no_token(tmp_path, env):
    program(tmp_path, "gh", '[ "$*" = "auth token --hostname github.com" ] && echo stored')
    assert await find_token(CLOUD, env) == "stored"


async def test_token_that_is_unfit_for_a_header_is_refused_unquoted(env):
    with pytest.raises(Refusal) as refusal:
        await find_token(CLOUD, env | {"GH_TOKEN": "secret\nmore"})
    assert "secret" not in refusal.value.message
