"""Opens every view of the Matrix page on random ragged matrices, with the real API and Streamlit.

There is no browser, so that many are tried. `test_unusual_results.py` opens some in Chromium.
"""

import os
import re
import sys

import pytest
from api_server import serving_api
from ragged_matrices import ragged_matrix
from streamlit.testing.v1 import AppTest

from warpwatch_orchestrator.store.sql.database import open_database

SEEDS = int(os.environ.get("RAGGED_MATRICES", "8"))
"""Set the variable to try more."""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    with open_database(url) as database, serving_api(database) as served:
        yield served


def matrix_page():
    from warpwatch_dashboard.session import url
    from warpwatch_dashboard.views import matrix

    url.start_run()
    matrix.page()
    assert url.warnings() == []


@pytest.fixture(scope="module")
def app(api):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPWATCH_URL", api.url)
        patch.setenv("WARPWATCH_TOKEN", api.tokens["read"])
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # Streamlit replaces it.
        yield AppTest.from_function(matrix_page, default_timeout=60)


class Page:
    def __init__(self, app, total, **query):
        self._app, self._total, self._query = app, total, query

    def open(self, **query):
        """Returns how many cells the page says it shows, and the results that it links to."""
        self._app.query_params = self._query | query
        assert not self._app.run().exception, query
        html = "".join(element.proto.body for element in self._app.get("html"))
        ((shown, total),) = re.findall(r"Showing (\d+) of (\d+) cell", html)
        assert int(total) == self._total
        return int(shown), re.findall(r"result=(\d+)", html)

    def values(self):
        """Returns the URL's parameters, as the page recorded them."""
        return self._app.session_state["recorded values"]

    def options(self, name):
        """Returns the URL's value for each option of a menu. A hidden menu has one."""
        for box in self._app.selectbox:
            if box.key == f"control {name}":
                return list(box.format_func.__self__)
        return self.values()[name] or [""]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_view_opens_and_every_cell_can_be_reached(api, app, write, seed):
    total, text = ragged_matrix(seed)
    job = api.client.import_files(write("mm.csv", text), project=f"p{seed}")["job"]["id"]
    results = list(api.client.results(job))
    page = Page(app, total, job=str(job))

    page.open()
    menus = [name for name in page.values() if name.startswith("at.")]
    kinds, axes = page.options("show"), page.options("y")
    shown, linked = page.open(**dict.fromkeys(menus, "*"))
    assert shown == total and sorted(map(int, linked)) == sorted(r["id"] for r in results)
    if menus:  # The values of a menu divide the cells among them.
        steps = page.options(menus[0])[1:]
        parts = [page.open(**dict.fromkeys(menus, "*") | {menus[0]: step})[1] for step in steps]
        assert sorted(result for part in parts for result in part) == sorted(linked)
    for kind, axis in [*((kind, "") for kind in kinds[1:]), ("value", axes[-1])]:
        shown, linked = page.open(show=kind, y=axis)
        assert 0 < shown == len(set(linked))

    page.open(view="scaling")
    drawable = sum(result["status"] != "skipped" for result in results)
    for axis in page.options("x")[1:]:
        assert page.open(view="scaling", x=axis)[0] <= drawable
    assert page.open(view="roofline")[0] == 0
