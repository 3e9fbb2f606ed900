from agentflowd.supervisor.operations.service import wanted


def test_a_service_finds_the_same_settings_as_a_daemon_of_the_shell(tmp_path, monkeypatch):
    moved = {"CARGO_HOME", "XDG_CONFIG_HOME", "PLAYWRIGHT_BROWSERS_PATH", "AGENTFLOW_HIDDEN"}
    for name in (*moved, "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, str(tmp_path))
    saved = wanted(str(tmp_path))
    assert moved <= saved
    assert "SSH_AUTH_SOCK" not in saved
