"""Which addresses may be shown as links to another site."""

import re

_MAX_LENGTH = 300
_SAFE_LINK = re.compile(r"https?://[\w.-]+(:[0-9]{1,5})?(/[\w.~%+-]+)+", re.ASCII)


def is_safe_link(url: str) -> bool:
    """True for a short HTTP URL with no credentials, that cannot end a link in any markup."""
    return len(url) <= _MAX_LENGTH and _SAFE_LINK.fullmatch(url) is not None
