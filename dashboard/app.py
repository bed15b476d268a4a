"""The script that Streamlit runs for every page load, and after every click on a control.

To add a page, write a module with a `page` function in `views/`, and add it to the list below.
"""

from importlib.resources import files

import streamlit as st

from warpwatch_dashboard import streamlit_internals
from warpwatch_dashboard.markup import notice, show
from warpwatch_dashboard.session import actions, browser, errors, sign_in, url, visitor
from warpwatch_dashboard.views import (
    alerts,
    compare,
    fleet,
    graphs,
    jobs,
    matrix,
    overview,
    result,
    series,
    settings,
)

_FILES = files("warpwatch_dashboard")

page = st.navigation(
    [
        st.Page(overview.page, title="Overview", default=True),
        st.Page(alerts.page, title="Alerts", url_path="alert"),
        st.Page(series.page, title="Series", url_path="series"),
        st.Page(matrix.page, title="Matrix", url_path="matrix"),
        st.Page(graphs.page, title="CUDA graphs", url_path="graphs"),
        st.Page(compare.page, title="Compare", url_path="compare"),
        st.Page(fleet.page, title="Fleet", url_path="fleet"),
        st.Page(jobs.page, title="Jobs", url_path="jobs"),
        st.Page(settings.page, title="Settings", url_path="settings"),
        st.Page(result.page, title="Result", url_path="result", visibility="hidden"),
    ],
    position="top",
)
icon = _FILES.joinpath("icon.svg").read_text()
st.set_page_config(f"{page.title} · warpwatch", icon, layout="wide")
st.logo(_FILES.joinpath("logo.svg").read_text())
browser.add_style()

url.start_run()
notices, body = st.container(key="notices"), st.container()
query = outcome = None
with body, errors.shown_as_notices():
    has_browser_replied = visitor.sync_with_browser()
    if visitor.may_browse():
        with notices:
            if outcome := actions.run_pending():
                show(outcome)
            if not page.url_path and (name := streamlit_internals.requested_page()):
                show(notice("doubt", f'There is no page "{name[:80]}". This is the overview.'))
        page.run()
        query = url.query()
    elif has_browser_replied:
        sign_in.sign_in_page()
if warnings := url.warnings():
    with notices:
        show(warnings)
sign_in.footer()
browser.finish_page(query, has_notice=outcome is not None)
