"""The controls that rename or delete a project."""

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.errors import BadInput
from warpwatch_dashboard.markup import heading
from warpwatch_dashboard.session import actions
from warpwatch_dashboard.session.visitor import api

from . import deletion, pickers


def project_actions(project: str) -> None:
    """Afterwards, the URL's `project` is the new name, or is removed."""
    name_key, subject = f"new name of {project}", ("project", project)

    def rename(client: TypedClient) -> actions.Done:
        if not (name := st.session_state.get(name_key, "").strip()):
            raise BadInput("type the project's new name first.")
        warning = client.rename_project(project, name).warning
        message = f'Renamed "{project}" to "{name}". {warning}'
        return actions.Done(message, lambda: st.query_params.update(project=name))

    def delete(client: TypedClient) -> actions.Done:
        contents = client.delete_project(project).contents
        message = f'Deleted project "{project}", with {contents}.'
        return actions.Done(message, lambda: st.query_params.update(project=""))

    heading(f"Rename or delete {project}")
    with pickers.controls():
        st.text_input("New name", max_chars=200, width=240, key=name_key)
        actions.button("Rename project", "admin", rename)
        deletion.ask_button("Delete project", subject)
    deletion.confirmation(
        subject, lambda: api().preview_project_deletion(project).consequences, delete
    )
