"""One login serves every private home, and is copied into none."""

import json
import subprocess

import pytest

from agentflowd.core.common import Refusal
from agentflowd.core.model import Route
from agentflowd.providers import provider
from tests.providers.bench import answer_of, folders_in, job_for

TOKEN = "dummy-token-of-a-login"
# As `copilot login` writes it.
COPILOT_LOGIN = "// This file is managed automatically.\n" + json.dumps(
    {
        "authTokens": {"https://github.com:octo": {"token": TOKEN}},
        "lastLoggedInUser": {"host": "https://github.com", "login": "octo"},
    }
)


def assert_served_by_the_login(bench, server):
    assert answer_of(bench.run())["task"] == "greet"
    assert {request.key for request in server.requests} == {TOKEN}
    files = (p for p in bench.folders.home.rglob("*") if p.is_file() and not p.is_symlink())
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("name", ["claude"])
def test_claude_uses_the_shared_login(bench, server):
    del bench.environment["ANTHROPIC_API_KEY"]
    login = {"accessToken": TOKEN, "expiresAt": 2**43, "scopes": ["user:inference"]}
    (bench.folders.login / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))

    assert_served_by_the_login(bench, server)


@pytest.mark.parametrize("name", ["codex"])
def test_codex_uses_the_shared_login(bench, server):
    env = bench.environment | {"CODEX_HOME": str(bench.folders.login)}
    subprocess.run(["codex", "login", "--with-api-key"], input=TOKEN.encode(), env=env, check=True)
    args = ("-c", f"openai_base_url={server.url}/v1")
    bench.route = bench.route.model_copy(update={"args": args, "env": ()})

    assert_served_by_the_login(bench, server)


def test_copilot_gets_the_token_of_its_login_unless_the_route_has_its_own(tmp_path):
    folders = folders_in(tmp_path, tmp_path)
    (folders.login / "config.json").write_text(COPILOT_LOGIN)
    job = job_for(Route(provider="copilot", model="gpt-5.4", effort="low", env=["GH_TOKEN"]))

    stored = provider("copilot").launch(job, folders, {"PATH": ""})
    own = provider("copilot").launch(job, folders, {"PATH": "", "GH_TOKEN": "own"})

    assert stored.env["COPILOT_GITHUB_TOKEN"] == TOKEN
    assert "--secret-env-vars=COPILOT_GITHUB_TOKEN" in stored.argv
    assert "COPILOT_GITHUB_TOKEN" not in own.env


@pytest.mark.parametrize("status", [0, 1])
def test_login_folder_changes_only_when_signing_in_succeeds(name, tmp_path, status):
    # A real login needs a browser and an account.
    program = tmp_path / name
    program.write_text(
        '#!/bin/sh\ncd "$CLAUDE_CONFIG_DIR$CODEX_HOME$COPILOT_HOME"\n'
        f"touch auth.json config.json log; exit {status}\n"
    )
    program.chmod(0o755)
    login, route = tmp_path / "logins" / name, Route(provider=name)
    assert f"agentflowctl login {name}" in provider(name).login_fault(route, login, {})

    invocation = provider(name).login(login)
    done = subprocess.run(
        invocation.argv, env={"PATH": f"{tmp_path}:/usr/bin:/bin", **invocation.env}
    )

    assert done.returncode == status
    assert len(list(login.iterdir())) == (status == 0)
    assert (provider(name).login_fault(route, login, {}) is None) == (status == 0)


def test_key_stands_in_for_a_login_only_when_the_daemon_has_it(tmp_path):
    route = Route(provider="claude", env=["ANTHROPIC_API_KEY"])

    assert provider("claude").login_fault(route, tmp_path, {"ANTHROPIC_API_KEY": "k"}) is None
    assert "has no ANTHROPIC_API_KEY" in provider("claude").login_fault(route, tmp_path, {})


def test_command_has_no_login(tmp_path):
    with pytest.raises(Refusal, match="has no login"):
        provider("command").login(tmp_path)


@pytest.mark.parametrize("name", ["claude"])
def test_on_macos_claude_signs_in_with_a_token_that_needs_no_keychain(
    bench, server, tmp_path, monkeypatch
):
    token = f"sk-ant-oat01-{TOKEN}"
    program = tmp_path / "printing" / "claude"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\ntest "$1" = setup-token\n')
    program.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "darwin")
        argv = provider("claude").login(bench.folders.login).argv
    env = {"PATH": f"{program.parent}:/usr/bin:/bin"}
    del bench.environment["ANTHROPIC_API_KEY"]

    assert subprocess.run(argv, env=env, input=b"oops\n").returncode == 1
    assert subprocess.run(argv, env=env, input=f"{token}\n".encode()).returncode == 0
    assert answer_of(bench.run())["task"] == "greet"
    assert {request.key for request in server.requests} == {token}
