"""Explains why a message was not delivered, without Apprise's text, which may quote a secret."""

import re
from collections.abc import Iterable

APPRISE_DOCS = "https://appriseit.com/services/"
_CHECK_URL = "Check its URL."
_CHECK_HOST = "Check its host and port, and that it is up."
_STATUS = re.compile(r"error=([1-5][0-9][0-9])\b")
_CAUSES_BY_PATTERN = {
    "CERTIFICATE_VERIFY_FAILED": "its TLS certificate is not trusted. Install the CA certificate.",
    "Connection refused": f"it refused the connection. {_CHECK_HOST}",
    "timed out": f"it did not answer in time. {_CHECK_HOST}",
    "Name or service not known|name resolution": f"its host's name is unknown. {_CHECK_URL}",
    r"\(53[045], ": "the mail server refused the login. Check the user and the password.",
    r"\(5[0-9][0-9], ": "the mail server refused the message. Check its sender and recipients.",
    "Connection error": f"the connection failed. {_CHECK_HOST}",
}


def diagnose(logged: Iterable[str]) -> str:
    """Returns a cause that is safe to print, chosen by what Apprise logged during the attempt."""
    text = "\n".join(logged)
    if status := _STATUS.search(text):
        is_temporary = status[1] == "429" or status[1].startswith("5")
        advice = "The service is down or busy." if is_temporary else _CHECK_URL
        return f"it answered with HTTP status {status[1]}. {advice}"
    causes = (cause for pattern, cause in _CAUSES_BY_PATTERN.items() if re.search(pattern, text))
    return next(
        causes, "it did not accept the message. To see why, try its URL with `apprise -vv`."
    )
