"""Keeps a project's target from using the server's files, credentials and local services.

Some Apprise URLs show desktop messages, write to the system log or use the machine's AWS keys. Some
options, such as `template`, read a file. An Apprise release can add more of both, so the lists here
name what is allowed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import requests.sessions
from apprise.plugins import N_MGR
from requests.utils import get_netrc_auth

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json

SCHEMES = (
    *("json", "jsons", "form", "forms", "xml", "xmls", "mailto", "mailtos", "mailgun", "sendgrid"),
    *("slack", "discord", "workflow", "workflows", "gchat", "mmost", "mmosts", "rocket", "rockets"),
    *("zulip", "tgram", "telegram", "wxteams", "webex", "dingtalk", "feishu", "lark", "wecombot"),
    *("pagerduty", "opsgenie", "ntfy", "ntfys", "gotify", "gotifys", "pover"),
)
_OPTIONS = {
    *("user", "pass", "password", "port", "token", "key", "secret", "auth", "webhook", "workspace"),
    *("id", "sig", "sp", "sv", "ver", "api-version", "pa", "powerautomate", "route", "routeid"),
    *("to", "cc", "bcc", "from", "name", "reply", "smtp", "mode", "region", "method"),
    *("channel", "channels", "team", "botname", "thread", "topic", "priority", "severity", "sound"),
    *("group", "class", "entity", "tags", "format", "footer", "blocks", "timestamp", "silent"),
    *("verify", "redirect", "cto", "rto"),
}
_EXTRA_FIELD_PREFIXES = ("+", "-", ":")  # They add a header, a query parameter or a JSON field.
_METHODS = ("POST", "PUT")
_ALTERNATIVE = "WARPWATCH_NOTIFY on the server has no such limit."

_may_read_netrc = ContextVar("may_read_netrc", default=True)


def allowed_scheme(parsed: Json) -> str:
    """Returns the scheme of a URL that Apprise has parsed. Raises `BadInput` if it is not allowed.

    A message quotes only names that Apprise knows, because any other text may be a secret.
    """
    scheme = str(parsed["schema"]).lower()
    if scheme not in SCHEMES:
        raise BadInput(
            f"url: a project's target cannot use {scheme}://. Choose from: {', '.join(SCHEMES)}. "
            + _ALTERNATIVE
        )
    options = parsed["qsd"]
    for name in options:
        if name and name not in _OPTIONS and not name.startswith(_EXTRA_FIELD_PREFIXES):
            is_known = name in N_MGR[scheme].template_args
            option = f'the option "{name}"' if is_known else "one of the options after its `?`"
            raise BadInput(f"url: a project's target cannot use {option}. {_ALTERNATIVE}")
    if options.get("method", "POST").upper() not in _METHODS:
        raise BadInput(f"url: a target's method must be {' or '.join(_METHODS)}. {_ALTERNATIVE}")
    return scheme


@contextmanager
def without_netrc() -> Iterator[None]:
    """Stops this thread's HTTP requests from logging in with the passwords in `~/.netrc`."""
    token = _may_read_netrc.set(False)
    try:
        yield
    finally:
        _may_read_netrc.reset(token)


def _netrc_login(*arguments: Any, **options: Any) -> tuple[str, str] | None:
    return get_netrc_auth(*arguments, **options) if _may_read_netrc.get() else None


# Apprise calls `requests` itself, and has no setting for this.
requests.sessions.get_netrc_auth = _netrc_login  # type: ignore[attr-defined]
