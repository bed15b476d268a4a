"""The dashboard's process. `warpwatch serve` and `warpwatch dashboard` start it.

`WARPWATCH_URL` is the server's URL. If `WARPWATCH_TOKEN` is set, the user who started the dashboard
can browse without signing in. With `--open-to-all` as well, every visitor can.
"""

import argparse
import importlib
import ipaddress
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any, cast

from warpwatch.specs import uploads
from warpwatch_dashboard import launch_settings, local_users, streamlit_internals, theme

_FOLDER = Path(__file__).absolute().parent
_GRACE_SECONDS = 2
# The submit form sends a job's files in one message, as base64.
_MAX_MESSAGE_BYTES = uploads.MAX_BYTES * 3 // 2
_OPTIONS: dict[str, object] = {
    "global.developmentMode": False,
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 1,  # In MiB. No page uses Streamlit's uploads.
    "server.maxWidgetStateSize": _MAX_MESSAGE_BYTES // 10**6,
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "client.disableDataExport": True,  # Streamlit's CSV export does not escape formulas.
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.allowedOrigins": [],  # Otherwise Streamlit's cloud could control a framed page.
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # A full collection takes longer than most runs of a page.
    "logger.level": "warning",
    "logger.enableRich": False,
    "secrets.files": [],
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m warpwatch_dashboard", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--also-named", action="append", default=[], metavar="HOST")
    parser.add_argument("--open-to-all", action="store_true")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--port", type=int)
    where.add_argument("--listener", type=int, metavar="FD", help="an inherited socket")
    arguments = parser.parse_args()
    if not os.environ.get("WARPWATCH_URL"):
        parser.error("WARPWATCH_URL must be set to a server's URL.")
    return arguments


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        sys.exit(f"cannot listen on {host}, port {port}: {error}")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _exit_when_stdin_closes() -> None:
    """Exits without cleanup: there is nothing to save, and a new server may need the port."""
    os.read(0, 1)  # Returns when the supervisor closes standard input, or dies.
    os._exit(0)


def _ignore_user_settings() -> None:
    """Hides the user's `STREAMLIT_*` variables and `.streamlit/` folders from Streamlit."""
    url, token = os.environ["WARPWATCH_URL"], os.environ.get("WARPWATCH_TOKEN")
    kept = launch_settings.environment(url, token, os.environ)
    os.environ.clear()
    os.environ.update(kept, HOME=os.devnull)
    os.chdir(_FOLDER)


def _serve(
    listener: socket.socket, host: str, other_names: list[str], is_open_to_all: bool
) -> None:
    import streamlit
    import uvicorn
    from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

    address, port = listener.getsockname()[:2]
    network = {"server.address": host, "server.port": port, "browser.serverAddress": host}
    if ipaddress.ip_address(address).is_loopback:
        # Prevents DNS rebinding: a site that resolves to loopback could otherwise read every page.
        network["server.allowedHosts"] = ["localhost", "127.0.0.1", "::1", host, *other_names]
    streamlit_internals.configure(_OPTIONS | theme.OPTIONS | network)
    # These are slow to import, and the first visitor should not wait for them.
    for name in ("altair", "httpx", "pandas", "pyarrow", "tenacity"):
        importlib.import_module(name)
    from warpwatch_dashboard.session.errors import show_uncaught

    pages = streamlit.App(_FOLDER / "app.py", on_script_error=show_uncaught)
    # Any local user can send X-Forwarded-For, so it is applied only after the user is checked.
    app: Any = ProxyHeadersMiddleware(cast(Any, streamlit_internals.without_error_dialogs(pages)))
    config = uvicorn.Config(
        app if is_open_to_all else local_users.with_login_for_other_users(app),
        proxy_headers=False,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ws_max_size=_MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
    )
    uvicorn.Server(config).run([listener])


def main() -> None:
    arguments = _arguments()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if arguments.listener is None:
        listener = _listen(arguments.host, arguments.port)
    else:
        listener = socket.socket(fileno=arguments.listener)
        os.dup2(2, 1)  # Sends stdout to stderr, because the supervisor logs only stderr.
        threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    _ignore_user_settings()
    _serve(listener, arguments.host, arguments.also_named, arguments.open_to_all)


if __name__ == "__main__":
    main()
