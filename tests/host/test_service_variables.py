from agentflowd.supervisor.service_variables import wanted


def test_a_service_hides_the_same_credentials_as_a_daemon_of_the_shell(tmp_path, monkeypatch):
    moved = {"GH_CONFIG_DIR", "CLAUDE_CONFIG_DIR", "KUBECONFIG", "AGENTFLOW_HIDDEN"}
    for name in (*moved, "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, str(tmp_path))
    saved = wanted(str(tmp_path))
    assert moved <= saved
    assert "SSH_AUTH_SOCK" not in saved
