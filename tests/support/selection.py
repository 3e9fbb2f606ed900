"""Which tests run by default, which share a worker, and which start first."""

import pytest

# Tests that use one of these costly fixtures go to one worker, so that it is set up once. They
# start first, or the other workers would wait for them at the end.
SHARED = ("cluster", "workspace", "new_database", "wired")


@pytest.hookimpl(tryfirst=True)  # Before `-m` and xdist read the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_outside_its_sample(item):
            item.add_marker(pytest.mark.thorough)
        if fixture := shared_by(item):
            item.add_marker(pytest.mark.xdist_group(fixture))
    items.sort(key=lambda item: (*SHARED, None).index(shared_by(item)))


def is_outside_its_sample(item):
    sample = item.get_closest_marker("sample")
    return sample and not any(words in item.callspec.id for words in sample.args)


def shared_by(item):
    return next((name for name in SHARED if name in item.fixturenames), None)
