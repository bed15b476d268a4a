"""The form that submits a job.

Streamlit's own controls keep text and uploads in the session, which a restart or a long
interruption ends. So submit_form.js keeps them in the browser, and sends them with each submission.
"""

import base64
from importlib.resources import files

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.specs import uploads
from warpwatch_dashboard.session import actions
from warpwatch_dashboard.viewmodels.submission import EXAMPLE, spec_of

from .job_actions import go_to_new_job

_KEY = "submit form"
_HTML = """
<form class="ww-text ww-submit">
  <label>Spec, as YAML or JSON
    <textarea name="spec" rows="6" spellcheck="false"
      placeholder="Optional, if you add files. Keys that you write here override an added spec."
    ></textarea>
  </label>
  <div>
    <div>Files</div>
    <label class="ww-drop">Choose files, or drop them here
      <span class="ww-faint ww-small">
        A benchmark or a spec runs as it is. Add the modules and data that it needs too.
      </span>
      <input type="file" multiple>
    </label>
    <ul aria-label="Added files"></ul>
    <p class="ww-toned ww-worse" aria-live="polite"></p>
  </div>
  <button class="ww-button">Submit</button>
</form>
"""
_CSS, _SCRIPT = (
    files(__package__).joinpath(f"submit_form.{suffix}").read_text() for suffix in ("css", "js")
)


def submit_form() -> None:
    # In a shadow root, Streamlit would take the letters that are typed for its keyboard shortcuts.
    form = st.components.v2.component(
        "warpwatch_submit_form", html=_HTML, css=_CSS, js=_SCRIPT, isolate_styles=False
    )
    with st.container(border=True):
        data = {"example": EXAMPLE, "maxBytes": uploads.MAX_BYTES}
        form(key=_KEY, data=data, on_draft_change=_request_submission)


def _request_submission() -> None:
    if not (draft := st.session_state[_KEY].get("draft")):
        return

    def submit(client: TypedClient) -> actions.Done:
        contents = {file["name"]: base64.b64decode(file["base64"]) for file in draft["files"]}
        spec = spec_of(draft["text"], contents)
        return go_to_new_job(client.submit(spec, idempotency_key=draft["key"]))

    actions.request("submit", submit)
