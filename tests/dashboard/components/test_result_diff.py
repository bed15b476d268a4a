import base64
import zlib
from dataclasses import replace

from api_server import serving_api
from browser_tools import Visitor, dashboard
from dashboard_store import MARKUP
from judged_jobs import ENVIRONMENT, Nights
from planted_slowdowns import planted
from sqlalchemy import select

from warpwatch.model.profile import Profile
from warpwatch_orchestrator.store.kernels.profiles import add_profiles
from warpwatch_orchestrator.store.kernels.stored_code import store_code
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction
from warpwatch_orchestrator.store.sql.tables import outbox


def test_an_alert_says_why_on_its_page_and_in_its_notification(browser, tmp_path):
    before, after = (
        replace(r, environment=ENVIRONMENT, kernels=[replace(r.kernels[0], name=f"k{MARKUP}")])
        for r in planted()["register_spills"]
    )
    with (
        open_database(f"sqlite:///{tmp_path}/store.db") as database,
        serving_api(database) as api,
        dashboard(api.url, api.tokens["read"]) as url,
        Visitor(browser, url) as visitor,
    ):
        with write_transaction(database) as connection:
            store_code(connection, before.machine_code | after.machine_code)
        nights = Nights(database)
        nights.quiet(before, before)
        alert = nights.run(after).alert
        worst, report = alert.changes[0], base64.b64encode(zlib.compress(b"report")).decode()
        with write_transaction(database) as connection:
            add_profiles(connection, worst.before_result, worst.result, (Profile({}, report),) * 2)
            message = connection.scalar(select(outbox.c.digest))
        assert "it now spills 712 bytes" in message["body"]

        visitor.load(f"alert?id={alert.id}").sees("it now spills 712 bytes per thread")
        assert ["spills", "0 B", "712 B"] in visitor.rows("kernel-1")
        visitor.page.get_by_text("SASS diff").click()
        visitor.sees("+STL")
        with visitor.page.expect_download() as download:
            visitor.press("Nsight Compute report, after")
        assert download.value.path().read_bytes() == b"report"

        visitor.load(f"result?id={worst.result}&details=kernels")
        assert visitor.rows("kernels")[0][3:9] == ["1,024", "256", "32", "32 B", "712 B", "100%"]
        assert not [request for request in visitor.requests if "leak" in request]
