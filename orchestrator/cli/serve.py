"""The commands that run until they are stopped: `serve`, `dashboard`, `head`, `worker`, `demo`."""

from typing import Annotated

from warpwatch.client.state_folder import DEFAULT_PORT
from warpwatch.model.errors import error_prefix

from .options import Gpus, Text, option

Host = Annotated[str, option("--host ADDRESS", "The address to listen on. 0.0.0.0 means all.")]
Port = Annotated[int, option("--port N", "The port. 0 chooses a free one.", min=0, max=65535)]
_DASHBOARD_PORT = option("--dashboard-port N", "The dashboard's port.", min=0, max=65535)
_PRUNE = option("--prune-older-than AGE", "Run `db prune` with this age every day, such as 90d.")
_RAY_PORT = option("--port N", "The port that workers connect to.", min=1, max=65535)
_CPU_WORKERS = option("--cpu-workers N", "Workers for CPU cells. Default: 1.", min=0, max=256)
_NO_BROWSER = option("--no-browser", "Print the dashboard's address instead of opening a browser.")


def serve(
    host: Host = "127.0.0.1",
    port: Port = DEFAULT_PORT,
    dashboard_port: Annotated[int | None, _DASHBOARD_PORT] = None,
    no_dashboard: Annotated[bool, option("--no-dashboard", "Do not start the dashboard.")] = False,
    prune_older_than: Annotated[Text, _PRUNE] = None,
) -> None:
    """Run the API, the dispatcher, the scheduler and the dashboard.

    By default, the dashboard uses the port after --port, or a free port if that one is in use.
    """
    from warpwatch_orchestrator.runtime import server
    from warpwatch_orchestrator.settings import read_settings

    host = _reachable_host(host)
    settings = read_settings()
    if prune_older_than is not None:
        with error_prefix("--prune-older-than: "):
            settings = read_settings(prune_older_than=prune_older_than)
    server.serve(settings, host, port, dashboard_port, with_dashboard=not no_dashboard)


def dashboard(host: Host = "127.0.0.1", port: Port = DEFAULT_PORT + 1) -> None:
    """Run only the dashboard, for the server at WARPWATCH_URL."""
    from warpwatch_orchestrator.runtime.dashboard_supervisor import run_dashboard
    from warpwatch_orchestrator.settings import read_settings

    run_dashboard(read_settings(), _reachable_host(host), port)


def head(host: Host = "127.0.0.1", port: Annotated[int, _RAY_PORT] = 6379) -> None:
    """Run the head node of a Ray cluster.

    The cluster is protected by a token. The head node runs no benchmarks.
    """
    from warpwatch_orchestrator.runtime.node_supervisor import run_head
    from warpwatch_orchestrator.settings import read_settings
    from warpwatch_workers.cluster.nodes import Address

    run_head(read_settings(), Address(_reachable_host(host), port))


def worker(
    head: Annotated[str, option("--head ADDRESS", "The Ray head node, as HOST:PORT.")],
    gpus: Gpus = None,
    cpu_workers: Annotated[int | None, _CPU_WORKERS] = None,
    name: Annotated[Text, option("--name NAME", "The node's name. Default: the host name.")] = None,
) -> None:
    """Add this machine's devices to a Ray cluster."""
    from warpwatch_orchestrator.app.jobs.device_selection import parse_gpus
    from warpwatch_orchestrator.runtime.node_supervisor import run_worker
    from warpwatch_orchestrator.settings import read_settings
    from warpwatch_workers.cluster.nodes import parse_address

    with error_prefix("--head: "):
        address = parse_address(head)
    settings = read_settings(**({} if name is None else {"node_name": name}))
    count = settings.cpu_workers if cpu_workers is None else cpu_workers
    run_worker(settings, address, parse_gpus(gpus), count)


def demo(no_browser: Annotated[bool, _NO_BROWSER] = False) -> None:
    """Measure an example that gets slower, and show its alert.

    It starts a server and opens the dashboard in a browser. Press Ctrl-C to stop it.
    """
    from warpwatch_orchestrator.demo.run_demo import show_demo

    show_demo(in_a_browser=not no_browser)


def _reachable_host(host: str) -> str:
    """Returns the address to listen on for `--host`."""
    from warpwatch_workers.cluster.hosts import reachable_host

    with error_prefix("--host: "):
        return reachable_host(host)
