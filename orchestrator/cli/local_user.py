"""The name under which a command's changes to the local database are recorded."""

import getpass
import os
from contextlib import suppress


def local_user_name() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return f"uid {os.getuid()}"
