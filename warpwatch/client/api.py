"""`ww.Client`. `methods/` has one method for each route of the server's API.

`transport` sends the requests. `submissions` and `trial_requests` build the bodies of those that
include local files.
"""

from .methods.alerts import AlertMethods
from .methods.jobs import JobMethods
from .methods.results import ResultMethods
from .methods.series import SeriesMethods
from .methods.service import ServiceMethods
from .methods.trials import TrialMethods
from .transport import Transport


class Client(JobMethods, ResultMethods, SeriesMethods, AlertMethods, TrialMethods, ServiceMethods):
    """A client for a warpwatch server. Methods return the API's JSON as dicts.

    Methods that list things return iterators, which fetch pages on demand. Their `limit` sets the
    size of a page, not the number of items. Use `itertools.islice` to get only the first items.

    `url` and `token` default to `WARPWATCH_URL` and `WARPWATCH_TOKEN`, and then to the server that
    uses this machine's state folder. While a server restarts, a request that is safe to repeat is
    retried for `patience` seconds. If the server refuses a request, `ww.ClientError` is raised.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        patience: float = 120,
    ) -> None:
        self._http = Transport(url, token, timeout, patience)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections to the server. The end of a `with` block does this too."""
        self._http.close()
