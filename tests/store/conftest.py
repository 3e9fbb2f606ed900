import pytest

from agentflowd.store import files


@pytest.fixture
def no_syncs(monkeypatch):
    """For tests that reopen a journal thousands of times, and cut no power."""
    monkeypatch.setattr(files, "sync", lambda descriptor: None)
    monkeypatch.setattr(files, "sync_folder", lambda folder: None)
