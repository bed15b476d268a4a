"""Starts the Ray nodes of a cluster: its head, a node for workers, and a node for a driver."""

import io
import ipaddress
import itertools
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from warpwatch.client import state_folder
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_workers.worker.device_lock import DeviceLock
from warpwatch_workers.workspaces.user_environment import replace_environ, without_service_settings

from . import ray_internals, ray_settings
from .hosts import reachable_host
from .ray_folder import ray_folder

DEFAULT_PORT = 6379
_TOKEN_FILE = "ray-token"
_RAYS_LOOPBACK = "127.0.0.1"
_START_SECONDS = 120
_STOP_SECONDS = 5
_MAX_NAME_LENGTH = 60  # A label's value may have 63 characters.
_MAX_ERROR_LENGTH = 600
_HOST_AND_PORT = re.compile(
    r"(?:(?P<name>[A-Za-z0-9][\w.-]*)|\[(?P<ipv6>[0-9a-fA-F:]+)\])(?::(?P<port>\d{1,5}))?", re.ASCII
)
_EVERY_NODE = (
    "--block",
    "--log-color=false",
    f"--object-store-memory={ray_settings.OBJECT_STORE_BYTES}",
    # Free ports, so that several nodes can share a host.
    "--min-worker-port=0",
    "--max-worker-port=0",
    "--dashboard-agent-listen-port=0",
)
_NO_DEVICES = ("--num-cpus=0", "--num-gpus=0")

Stopped = Callable[[], bool]


@dataclass(frozen=True)
class Address:
    """A host and a TCP port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        with suppress(OSError, UnicodeError):
            *_, socket_address = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)[0]
            return ipaddress.ip_address(socket_address[0]).is_loopback
        return False

    def refuses_connections(self) -> bool:
        """True if the host is up and nothing listens. After a timeout, the result is False."""
        try:
            socket.create_connection((self.host, self.port), 1).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return False

    def accepts_connections(self) -> bool:
        with suppress(OSError, UnicodeError), socket.create_connection((self.host, self.port), 5):
            return True
        return False


def parse_address(text: str) -> Address:
    """Reads the `HOST[:PORT]` of a Ray head."""
    parts = _HOST_AND_PORT.fullmatch(text)
    port = int(parts["port"] or DEFAULT_PORT) if parts else 0
    # Ray gives the addresses "auto" and "local" special meanings.
    if not parts or text in ("auto", "local") or not 0 < port < 2**16:
        raise BadInput(f'"{text}" is not the HOST:PORT of a Ray head, such as head:{DEFAULT_PORT}.')
    return Address(reachable_host(parts["name"] or parts["ipv6"]), port)


@dataclass(frozen=True)
class Node:
    """A running Ray node that this process has started."""

    folder: str
    _process: subprocess.Popen[bytes]
    _head: Address | None = None

    def is_up(self) -> bool:
        """False once the node or its head has gone. Ray itself takes a minute to notice that."""
        if self._process.poll() is not None:
            return False
        return self._head is None or not self._head.refuses_connections()


def numbered_names(name: str) -> Iterator[str]:
    """Yields `name`, `name-2`, `name-3` and so on, for nodes that want the same name."""
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def reserve_node_name(wanted: str | None) -> str:
    """Returns a node name that is unused on this host, and locks it until this process exits."""
    host = re.sub(r"[^A-Za-z0-9_.-]", "-", socket.gethostname())[:_MAX_NAME_LENGTH].strip("_.-")
    return next(
        n for n in numbered_names(wanted or host or "node") if DeviceLock(f"node-{n}").try_acquire()
    )


@contextmanager
def head(address: Address, failover: float, stopped: Stopped) -> Iterator[Node]:
    """Runs a head, which requires a token. If none is set, one is made in the state folder."""
    arguments = ["--head", f"--port={address.port}", "--include-dashboard=false", *_NO_DEVICES]
    if address.host not in ("0.0.0.0", "::") and (ip := _head_ip(address.host)) != _RAYS_LOOPBACK:
        arguments.append(f"--node-ip-address={ip}")
    if address.accepts_connections():
        raise NoVerdict(f"something already listens on {address}. Choose another --port.")
    if not _is_token_given() and not state_folder.read_state_file(_TOKEN_FILE):
        state_folder.write_state_file(_TOKEN_FILE, secrets.token_hex(32))
    environ = _node_variables(address, failover) | {"RAY_AUTH_MODE": "token"}
    with _node(arguments, environ, stopped) as node:
        yield node


@contextmanager
def worker(
    address: Address,
    gpus: Sequence[int],
    name: str,
    cpu_workers: int,
    failover: float,
    stopped: Stopped,
) -> Iterator[Node]:
    """Runs a node for workers. `gpus` are indices among the GPUs that this process can see."""
    labels = {
        ray_settings.CPU_WORKERS_LABEL: cpu_workers,
        ray_settings.NAME_LABEL: name,
        ray_settings.SINCE_LABEL: time.time_ns(),
    }
    arguments = [
        f"--num-cpus={max(cpu_workers, 1)}",
        f"--num-gpus={len(gpus)}",
        "--labels=" + ",".join(f"{k}={v}" for k, v in labels.items()),
    ]
    environ = _node_variables(address, failover) | ray_settings.visible_gpus(gpus)
    with _node_in_cluster(address, arguments, environ, stopped) as node:
        yield node


@contextmanager
def driver(address: Address, failover: float, stopped: Stopped) -> Iterator[Node]:
    """Connects this process to a cluster. A driver needs a local node, so an empty one starts."""
    environ = _node_variables(address, failover)
    with _node_in_cluster(address, _NO_DEVICES, environ, stopped) as node, replace_environ(environ):
        import ray

        failure = f"cannot join the Ray cluster at {address}"
        ray_internals.init(node.folder, failure, address=str(address))
        try:
            node_ips = {peer["NodeManagerAddress"] for peer in ray.nodes() if peer["Alive"]}
            if address.is_loopback and (outside := node_ips - {_RAYS_LOOPBACK}):
                raise NoVerdict(
                    f"the cluster has a node at {min(outside)}, which could not reach a driver on "
                    "loopback. Set WARPWATCH_RAY to the address that its nodes use."
                )
            yield node
        finally:
            # Ray prints a summary of repeated messages, which fails if the server has been killed.
            with redirect_stdout(io.StringIO()):
                ray.shutdown()


def _head_ip(host: str) -> str:
    try:
        ip = socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise BadInput(f'--host: "{host}" has no IPv4 address. Give this machine\'s.') from None
    if ipaddress.ip_address(ip).is_loopback and ip != _RAYS_LOOPBACK:
        raise BadInput(f"--host: on loopback, Ray listens only on {_RAYS_LOOPBACK}, not on {ip}.")
    return ip


def _is_token_given() -> bool:
    return bool(os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"))


def _node_variables(address: Address, failover: float) -> dict[str, str]:
    """Returns a node's environment. Ray variables that the user has set override warpwatch's."""
    defaults = ray_settings.ALWAYS | {
        "RAY_gcs_rpc_server_reconnect_timeout_s": str(round(failover)),
    }
    if _is_token_given():
        defaults["RAY_AUTH_MODE"] = "token"
    elif "RAY_AUTH_MODE" not in os.environ and (token := state_folder.read_state_file(_TOKEN_FILE)):
        defaults |= ray_settings.with_token(token)
    environ = defaults | dict(os.environ)
    if address.is_loopback:
        environ |= ray_settings.ON_LOOPBACK
    environ.pop("RAY_ADDRESS", None)
    return environ


@contextmanager
def _node_in_cluster(
    address: Address, arguments: Sequence[str], environ: Mapping[str, str], stopped: Stopped
) -> Iterator[Node]:
    if not address.accepts_connections():  # Ray would keep trying for minutes.
        raise NoVerdict(f"no Ray head answers at {address}.")
    with _node([f"--address={address}", *arguments], environ, stopped) as node:
        yield replace(node, _head=address)


@contextmanager
def _node(arguments: Sequence[str], environ: Mapping[str, str], stopped: Stopped) -> Iterator[Node]:
    with ray_folder() as folder:
        for_ray = {name: value for name, value in environ.items() if name.startswith("RAY_")}
        home = ray_settings.create_private_home(folder.path) if "--head" in arguments else {}
        script, log = Path(__file__).with_name("ray_start.py"), Path(folder.path, "start.log")
        options = [*_EVERY_NODE, f"--temp-dir={folder.path}", *arguments]
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [sys.executable, "-P", script, *options],
                cwd=folder.path,
                env=without_service_settings(environ) | for_ray | home,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as process,
        ):
            folder.kill_session_on_exit(process.pid)
            node, starter = Node(folder.path, process), psutil.Process(process.pid)
            _wait_until_up(node, log, stopped)
            daemons = starter.children(recursive=True)
            try:
                yield node
            finally:
                _leave_cluster(daemons)


def _leave_cluster(daemons: Sequence[psutil.Process]) -> None:
    """Terminates the raylet, which tells the head that it left. The janitor kills the others."""
    deadline = time.monotonic() + _STOP_SECONDS
    for daemon in daemons:
        with suppress(psutil.Error):
            if daemon.name() == "raylet":
                daemon.terminate()
                while daemon.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                    time.sleep(0.05)


def _wait_until_up(node: Node, log: Path, stopped: Stopped) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not Path(node.folder, "ray_current_cluster").exists():
        if stopped():
            raise KeyboardInterrupt
        if not node.is_up() or time.monotonic() > deadline:
            raise NoVerdict(f"the Ray node did not start: {_last_error(log)}")
        time.sleep(0.05)


def _last_error(log: Path) -> str:
    """Returns the last error in Ray's log, without its traceback."""
    text = log.read_text(errors="replace").strip()
    errors = list(re.finditer(r"^[\w.]+(Error|Exception|NoVerdict): ", text, re.MULTILINE))
    last = text[errors[-1].end() :] if errors else text.rpartition("\n")[2]
    return " ".join(last.split())[:_MAX_ERROR_LENGTH] or "it printed nothing."
