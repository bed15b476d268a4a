"""Every use of a private Ray API. Each one first checks that what it uses exists.

The functions import Ray themselves, because Ray reads its variables when it is first imported.
"""

import importlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import reduce
from typing import Any

from warpwatch.model.errors import NoVerdict

_UNUSED_DAEMONS = (
    # With Ray's dashboard off, all it does is tell Ray's makers that usage statistics are off.
    "start_api_server",
    "start_ray_client_server",
    # Each of these takes a second to start, and then polls while cells are being measured.
    "start_log_monitor",
    "start_monitor",
)
_AGENT_FLAGS = ("--dashboard_agent_command", "--runtime_env_agent_command")
_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT")
_PORT_NOT_IN_USE = -1
_POLL_SECONDS, _MAX_POLLS = 0.02, 250


def init(folder: str, failure: str, **options: Any) -> None:
    """Calls `ray.init` with its files in `folder`. An error's message starts with `failure`."""
    import ray

    try:
        # Ray puts the working directory on its workers' path, so it must not hold a user's modules.
        with chdir(folder):
            ray.init(logging_level=logging.ERROR, log_to_driver=False, _temp_dir=folder, **options)
    except Exception as error:  # Ray also raises a bare `Exception`.
        if "keyword argument" in str(error) and "_temp_dir" in str(error):
            raise _unsupported("ray.init(_temp_dir=...)") from None
        raise NoVerdict(f"{failure}: {error}") from None


def disable_unused_daemons() -> None:
    """Applies to the nodes that this process starts. Ray has no options for these daemons."""
    node = _require("ray._private.node", *(f"Node.{name}" for name in _UNUSED_DAEMONS))
    for name in _UNUSED_DAEMONS:
        setattr(node.Node, name, lambda *_, **__: None)


@contextmanager
def without_agents() -> Iterator[None]:
    """A node that starts in the block has no agents for metrics and runtime environments.

    They are two Python processes, for which the raylet waits. Use this only for a private Ray,
    because other users of a cluster may need them.
    """
    port_names = [f"{name}_PORT_NAME" for name in _AGENT_PORTS]
    raylet = _require("ray._raylet", "persist_port", *port_names)
    services = _require("ray._private.services", "start_ray_process")
    start = services.start_ray_process

    def start_without_agents(command: list[str], *arguments: Any, **options: Any) -> Any:
        flags = dict(word.partition("=")[::2] for word in command)
        if flags.keys() >= set(_AGENT_FLAGS):
            for name in port_names:
                node = (flags["--session_dir"], flags["--node_id"])
                raylet.persist_port(*node, getattr(raylet, name), _PORT_NOT_IN_USE)
            # A raylet must have agents that live as long as it does, which is until their standard
            # input closes. The last value of a flag counts.
            command = [*command, *(f"{flag}=cat" for flag in _AGENT_FLAGS)]
        return start(command, *arguments, **options)

    services.start_ray_process = start_without_agents
    try:
        yield
    finally:
        services.start_ray_process = start


@contextmanager
def while_the_node_starts(work: Callable[[], object] | None) -> Iterator[None]:
    """Makes `init` call `work` when it begins to wait for its node, and then check more often.

    By itself, Ray checks once a second whether the node has registered.
    """
    services = _require("ray._private.services", "get_node")
    raylet = _require("ray._raylet", "GcsClient", "InnerGcsClient.get_all_node_info")
    get_node = services.get_node

    def wait_and_get_node(gcs_address: str, node_id: str) -> Any:
        services.get_node = get_node
        if work:
            work()
        client = raylet.GcsClient(address=gcs_address)
        for _ in range(_MAX_POLLS):
            if client.get_all_node_info(timeout=_POLL_SECONDS * _MAX_POLLS):
                break
            time.sleep(_POLL_SECONDS)
        return get_node(gcs_address, node_id)

    services.get_node = wait_and_get_node
    try:
        yield
    finally:
        services.get_node = get_node


def run_ray_start(arguments: list[str]) -> None:
    """Runs the `ray start` command in this process."""
    constants = _require("ray._private.ray_constants", "ENABLE_RAY_CLUSTER")
    services = _require("ray._private.services", "get_node_ip_address")
    scripts = _require("ray.scripts.scripts", "start")
    disable_unused_daemons()
    # `ray_settings.ON_LOOPBACK` also forbids a second node. Allow one, but stay on loopback.
    if not constants.ENABLE_RAY_CLUSTER:
        constants.ENABLE_RAY_CLUSTER = True
        services.get_node_ip_address = lambda address=None: "127.0.0.1"
    scripts.start(arguments)


def available_resources_by_node() -> dict[str, dict[str, float]]:
    """Ray's public API has only the sum over all nodes."""
    state = _require("ray._private.state", "available_resources_per_node")
    return dict(state.available_resources_per_node())


def _require(module_name: str, *attributes: str) -> Any:
    """Returns one of Ray's modules, after checking that it has all of the dotted `attributes`."""
    for attribute in attributes:
        try:
            reduce(getattr, attribute.split("."), importlib.import_module(module_name))
        except (ImportError, AttributeError):
            raise _unsupported(f"{module_name}.{attribute}") from None
    return importlib.import_module(module_name)


def _unsupported(api: str) -> NoVerdict:
    import ray

    return NoVerdict(
        f"Ray {ray.__version__} has no {api}, which warpwatch needs. Install a version of Ray that "
        "warpwatch's requirements allow."
    )
