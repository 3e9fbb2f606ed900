import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.daemon"]

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}
