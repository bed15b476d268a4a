import pytest
from browsing import chromium


# For a module alone: while Playwright runs, no other test of this process can start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found
