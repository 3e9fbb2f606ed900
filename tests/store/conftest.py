import pytest

from agentflowd import durable


@pytest.fixture
def no_syncs(monkeypatch):
    """For tests that reopen a journal thousands of times, and cut no power."""
    monkeypatch.setattr(durable, "sync", lambda descriptor: None)
    monkeypatch.setattr(durable, "sync_path", lambda folder: None)
