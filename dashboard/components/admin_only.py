"""The way into a section that only the role `admin` may read."""

from warpwatch.client.typed_client import TypedClient
from warpwatch_dashboard.markup import show
from warpwatch_dashboard.session import actions, visitor


def signed_in_admin(subject: str) -> visitor.Visitor | None:
    """Returns the visitor if they are an admin. Otherwise shows a button that asks for a token."""
    user = visitor.still_signed_in()
    if user and user.role == "admin":
        return user
    show(f"Only the role admin can see and change {subject}.")
    actions.button("Sign in as an admin", "admin", _check_role)
    return None


def _check_role(client: TypedClient) -> str:
    client.tokens()
    return "You are signed in as an admin."
