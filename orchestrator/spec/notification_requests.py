"""The request to add a notification target, from a command or over HTTP."""

from typing import Annotated

from pydantic import AfterValidator, Field

from warpwatch.model.api.notification_target import MAX_LABEL_LENGTH, MAX_URL_LENGTH

from .fields import Name, Strict, printable


def _not_a_url(label: str) -> str:
    if "://" in label:
        raise ValueError("it may not contain a URL, because a label is not kept secret")
    return label


_Label = Annotated[
    str, Field(max_length=MAX_LABEL_LENGTH), AfterValidator(printable), AfterValidator(_not_a_url)
]


class NewNotificationTarget(Strict, use_attribute_docstrings=True):
    """A request to send a project's notifications to another place."""

    project: Name
    url: Annotated[str, Field(max_length=MAX_URL_LENGTH, repr=False), AfterValidator(str.strip)]
    """An Apprise URL. It is stored encrypted, and cannot be read again."""
    label: _Label | None = None
    """Tells the target from others in lists, such as `#kernels-alerts`."""
