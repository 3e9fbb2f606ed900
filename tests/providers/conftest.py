import pytest

from tests.providers.bench import Bench
from tests.support.model_server import AGENTS, ModelServer


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(params=AGENTS)
def name(request):
    return request.param


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def bench(name, server, tmp_path, cache):
    return Bench(name, server, tmp_path, cache)
