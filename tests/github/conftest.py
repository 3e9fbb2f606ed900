import pytest

from tests.support.github_server import GitHubServer


@pytest.fixture
def server(tmp_path):
    with GitHubServer(tmp_path / "github") as server:
        yield server
