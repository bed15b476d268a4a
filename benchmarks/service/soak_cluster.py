"""The soak's cluster on loopback: PostgreSQL, a head, two worker nodes and a server."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg
from postgresql import SYSTEM_USER, command_for, create_data_folder
from supervised_processes import (
    Service,
    free_port,
    matching,
    reap_orphans,
    stray_processes,
    wait_for,
    warpwatch_service,
)

import warpwatch as ww
from warpwatch.client.state_folder import TOKEN_FILE, URL_FILE

NODES = ("one", "two")
_REQUEST_SECONDS = 5
# The processes below `warpwatch head` or `warpwatch worker` without which its node cannot run.
_NODE_PARTS = ("ray_start.py", "gcs_server", "raylet")


class Victim(NamedTuple):
    process: psutil.Process
    part: str | None = None
    """Which process it is, for the kinds that have several."""
    node: str | None = None
    """The worker node that its death interrupts. None if it interrupts all."""


class Cluster:
    def __init__(self, folder: Path) -> None:
        data = folder / "postgresql"
        self.database_url = create_data_folder(data)
        command = command_for(data, "postgres", "-k", str(data), "-h", "", "-c", "fsync=on")
        self._services = {"postgresql": Service(command, {}, data.with_suffix(".log"), SYSTEM_USER)}
        wait_for(self._database_is_up)
        ray_port, api_port = free_port(), free_port()
        head, token = f"127.0.0.1:{ray_port}", secrets.token_hex(32)

        def start(name: str, *arguments: object, **variables: str) -> None:
            service = warpwatch_service(folder, name, *arguments, RAY_AUTH_TOKEN=token, **variables)
            self._services[name] = service

        start("head", "head", "--port", ray_port)
        for node in NODES:
            start(node, "worker", "--head", head)
        serve = ("serve", "--no-dashboard", "--port", api_port)
        start("server", *serve, WARPWATCH_RAY=head, WARPWATCH_DB=self.database_url)
        wait_for((folder / "server" / URL_FILE).exists)
        admin_token = (folder / "server" / TOKEN_FILE).read_text()
        url = f"http://127.0.0.1:{api_port}"
        self.client = ww.Client(url, admin_token, timeout=_REQUEST_SECONDS, patience=0)

    def ready_workers(self) -> int:
        with suppress(ww.ClientError):
            return len(list(self.client.workers(status="idle")))
        return 0

    def restart_ended_services(self) -> None:
        reap_orphans(self._services.values())
        for service in self._services.values():
            service.restart_if_ended()

    def victims(self, kind: str) -> list[Victim]:
        """Returns the live processes of one kind."""
        if kind in ("runner", "actor", "node"):
            return [victim for node in NODES for victim in self._victims_on(node, kind)]
        if kind == "head":
            return [Victim(*part) for part in _node_parts(self._services["head"], "head")]
        if kind == "PostgreSQL":
            # The death of any of its processes ends all connections, and starts crash recovery.
            processes = self._services["postgresql"].processes()
            main = [Victim(process, "postmaster") for process in processes[:1]]
            return main + [Victim(process, "child") for process in processes[1:][-1:]]
        processes = self._services["server"].processes()
        if kind == "dispatcher":
            return [Victim(process) for process in matching(processes, _is_dispatcher)]
        return [Victim(process) for process in processes[:1]]

    def stop(self) -> list[str]:
        """Stops the services. Describes the processes that were left, before or after that."""
        self.client.close()
        left = stray_processes(self._services.values())
        for service in reversed(self._services.values()):
            service.stop()
        return sorted({*left, *stray_processes([])})

    def _database_is_up(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.database_url):
            return True
        return False

    def _victims_on(self, node: str, kind: str) -> list[Victim]:
        service = self._services[node]
        if kind == "node":
            return [Victim(*part, node) for part in _node_parts(service, "worker")]
        processes = service.processes()
        actors = matching(processes, lambda process: process.name().startswith("ray::Worker"))
        pids = {actor.pid for actor in actors}
        runners = matching(processes, lambda p: p.ppid() in pids and "runner" in p.cmdline())
        return [Victim(process, None, node) for process in (actors if kind == "actor" else runners)]


def _is_dispatcher(process: psutil.Process) -> bool:
    return "warpwatch_orchestrator.runtime.dispatcher_main" in process.cmdline()


def _node_parts(service: Service, command: str) -> list[tuple[psutil.Process, str]]:
    processes = service.processes()
    parts = [(process, f"warpwatch {command}") for process in processes[:1]]
    for name in _NODE_PARTS:
        parts += [(process, name) for process in _running(name, processes)]
    return parts


def _running(program: str, processes: list[psutil.Process]) -> list[psutil.Process]:
    def runs_it(process: psutil.Process) -> bool:
        paths = [Path(word) for word in process.cmdline()[:3] if word.startswith("/")]
        return any(path.name == program for path in paths)

    return matching(processes, runs_it)
