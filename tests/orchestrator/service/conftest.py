import pytest
from apis import serving_api


@pytest.fixture
def api(database):
    with serving_api(database) as served:
        yield served
