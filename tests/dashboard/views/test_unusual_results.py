"""Other tools' results, where more may be better and nothing can be run."""

import format_examples
from api_server import serving_api
from browser_tools import Visitor, dashboard

from warpwatch_orchestrator.store.sql.database import open_database


def test_an_imported_rate_has_its_alert_and_its_speed_ups(browser, tmp_path, write):
    with (
        open_database(f"sqlite:///{tmp_path}/store.db") as database,
        serving_api(database) as api,
        dashboard(api.url, api.tokens["read"]) as url,
        Visitor(browser, url) as visitor,
    ):
        api.client.import_files(
            write("data.js", format_examples.history([100] * 6 + [75] * 3)), device="X"
        )
        visitor.load("alert?id=1").sees("Regression in parse", "-25%", "75.0 ops/s", "Is it real?")
        assert not visitor.page.get_by_role("button", name="Bisect").count()
        done = api.client.import_files(
            write("mm.csv", format_examples.TRITON), device="X", unit="TFLOPS"
        )
        visitor.load(f"matrix?job={done['job']['id']}&show=provider")
        visitor.sees("Throughput: speed-up over cuBLAS", "1.17×", "0.88×")
