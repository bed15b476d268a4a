"""The only module that imports or patches Streamlit's private Python modules.

Streamlit has no public API for what these functions do. If an upgrade removes what `configure`
needs, the dashboard refuses to start. Otherwise it could run without its security options.
"""

import importlib
import sys
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version

from packaging.specifiers import SpecifierSet
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SUPPORTED_VERSIONS = SpecifierSet(">=1.69,<2", prereleases=True)
_ADDRESS_LOOKUPS = ("get_external_ip", "get_internal_ip")
_SECONDS_BETWEEN_CLEAN_UPS = 60
# They have the same length, so that the response's Content-Length stays right.
_DIALOGS_ON, _DIALOGS_OFF = b'"blockErrorDialogs":false', b'"blockErrorDialogs": true'


def configure(options: Mapping[str, object]) -> None:
    """Sets Streamlit's options, stops its look-ups of addresses, and lets it keep downloads."""
    installed = version("streamlit")
    if installed not in _SUPPORTED_VERSIONS:
        sys.exit(f"the dashboard needs streamlit{_SUPPORTED_VERSIONS}, and this is {installed}.")
    try:
        config = importlib.import_module("streamlit.config")
        net_util = importlib.import_module("streamlit.net_util")
        # When a page of another origin connects, Streamlit asks a host on the internet for this
        # machine's address. No option turns that off.
        for name in _ADDRESS_LOOKUPS:
            getattr(net_util, name)  # Patching a name that is gone would silently do nothing.
            setattr(net_util, name, lambda: None)
        # Streamlit deletes unused downloads after every run of any page. Pages that refresh
        # themselves would then delete a file between the click and the browser's request for it.
        downloads = importlib.import_module("streamlit.runtime.media_file_manager").MediaFileManager
        downloads.remove_orphaned_files = _seldom(downloads.remove_orphaned_files)
        # The public `App.run(config=...)` opens its own socket, and cannot use the supervisor's.
        config.get_config_options(force_reparse=True, options_from_flags=dict(options))
    except (ImportError, AttributeError, TypeError) as error:
        sys.exit(f"the dashboard cannot use streamlit {installed}: {error}. Install version 1.69.")


def _seldom(clean_up: Callable[[object], None]) -> Callable[[object], None]:
    next_time = 0.0

    def clean_up_if_due(manager: object) -> None:
        nonlocal next_time
        if time.monotonic() >= next_time:
            next_time = time.monotonic() + _SECONDS_BETWEEN_CLEAN_UPS
            clean_up(manager)

    return clean_up_if_due


def without_error_dialogs(app: ASGIApp) -> ASGIApp:
    """Tells Streamlit's page to open no dialog for a lost connection or an unknown page.

    Those dialogs give advice for Streamlit's developers. The dashboard has its own messages.
    """

    async def edited(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_edited(message: Message) -> None:
            if "body" in message:
                message["body"] = message["body"].replace(_DIALOGS_ON, _DIALOGS_OFF)
            await send(message)

        is_page_config = scope.get("path") == "/_stcore/host-config"
        await app(scope, receive, send_edited if is_page_config else send)

    return edited


def requested_page() -> str:
    """Returns the page's name in the URL that was loaded, even if there is no such page."""
    context = importlib.import_module("streamlit.runtime.scriptrunner").get_script_run_ctx()
    return str(context.pages_manager.intended_page_name or "")
