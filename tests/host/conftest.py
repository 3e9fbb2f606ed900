import pytest


@pytest.fixture
def owner_home(tmp_path, monkeypatch):
    """A scratch HOME, with an empty folder as the whole PATH."""
    home = tmp_path / "owner"
    (home / ".config/agentflow").mkdir(parents=True)
    (home / "bin").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("no_proxy", "*")
    return home
