"""The commands of docker-compose.yml as plain processes on loopback, and what befalls a fleet.

The tests share one fleet, and each leaves it whole.
"""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import psutil
import psycopg
import pytest
import yaml
from folders import ROOT
from notification_servers import Webhook
from processes import (
    DISPATCHER,
    Command,
    Daemon,
    Gates,
    PostgreSql,
    Repository,
    free_port,
    is_alive,
    wait_for,
)

from warpwatch_workers.cluster.nodes import parse_address

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "RAY_AUTH_TOKEN": "0123456789abcdef" * 4}


class Fleet:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.hook = stack.enter_context(Webhook())
        self._ports = {port: free_port() for port in ("5432", "6379", "8740", "8741")}
        given = self._variables("postgres")
        user, port = given["POSTGRES_USER"], self._ports["5432"]
        self.postgres = stack.enter_context(PostgreSql(user, given["POSTGRES_PASSWORD"], port))
        self.connect = lambda name: psycopg.connect(
            host=self.postgres.folder, port=port, user=user, dbname=name, autocommit=True
        )
        with self.connect("postgres") as admin:
            admin.execute(f"CREATE DATABASE {given['POSTGRES_DB']}")
        Command(folder)(*self._arguments("migrate"), **self._variables("migrate"))
        self.head = self.start("head", "head")
        self.nodes = {name: self.start("cpu-worker", name) for name in ("one", "two")}
        self.server = self.start("server", "server")
        self.client = stack.enter_context(self.server.client())
        self.server.has_dashboard = False  # When it is started again.

    def start(self, service, name):
        variables = self._variables(service) | {"WARPWATCH_NODE_NAME": name}
        return self._stack.enter_context(
            Daemon(self._folder / name, *self._arguments(service), **variables)
        )

    def start_another_server(self):
        first, self._ports = self._ports, self._ports | {"8740": free_port(), "8741": free_port()}
        server = self.start("server", "standby")
        self._ports = first
        return server

    def is_healthy(self, service):
        _, program, *arguments = map(self._here, SERVICES[service]["healthcheck"]["test"])
        program = sys.executable if program == "python" else self.postgres.programs / program
        return subprocess.run([program, *arguments], capture_output=True).returncode == 0

    def wait_until_idle(self):
        wait_for(lambda: len(list(self.client.workers(status="idle"))) == 2)

    def node_of(self, process):
        return next(node for node in self.nodes.values() if process in node.family())

    def _arguments(self, service):
        program, *arguments = SERVICES[service]["command"]
        assert program == "warpwatch"
        return [arguments[0], *map(self._here, arguments[1:])]

    def _variables(self, service):
        return {name: self._here(value) for name, value in SERVICES[service]["environment"].items()}

    def _here(self, text):
        text = re.sub(r"(?<![\w-])(head|postgres|0\.0\.0\.0)\b", "127.0.0.1", text)
        text = re.sub(r"\b(5432|6379|8740|8741)\b", lambda found: str(self._ports[found[0]]), text)
        text = text.replace("${WARPWATCH_NOTIFY:-}", self.hook.url)
        text = re.sub(r"\$\{\w+:-(.*)\}", r"\1", text)
        return re.sub(r"\$\{(\w+):\?.*\}", lambda found: SECRETS[found[1]], text)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with ExitStack() as stack:
        yield Fleet(tmp_path_factory.mktemp("fleet"), stack)


def test_only_the_server_is_published_and_no_secret_has_a_default():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["server"]
    assert all(":-127.0.0.1:" in published for published in SERVICES["server"]["ports"])
    for name, service in SERVICES.items():
        secrets = [v for k, v in service["environment"].items() if re.search("PASSWORD|TOKEN", k)]
        assert secrets and all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in secrets)
        assert "healthcheck" in service or name == "migrate"
        if "worker" in name:
            assert (sorted(service["environment"]), service["networks"]) == (
                ["RAY_AUTH_MODE", "RAY_AUTH_TOKEN"],
                ["ray"],
            )


def test_no_two_services_build_the_same_tag():
    tags = [its.get("image", name) for name, its in SERVICES.items() if "build" in its]
    assert len(tags) == len(set(tags)) == 5


def test_docker_compose_accepts_the_file_only_with_its_secrets():
    for compose in (["docker", "compose"], ["docker-compose"]):
        if (
            shutil.which(compose[0])
            and not subprocess.run([*compose, "version"], capture_output=True).returncode
        ):
            break
    else:
        pytest.skip("Docker Compose is not installed")
    command = [
        *compose,
        "--env-file",
        os.devnull,
        "--profile",
        "gpu",
        "--profile",
        "cpu",
        "config",
        "--quiet",
    ]
    bare = {name: value for name, value in os.environ.items() if name not in SECRETS}
    statuses = [
        subprocess.run(command, cwd=ROOT, env=bare | given, capture_output=True).returncode
        for given in (SECRETS, {})
    ]
    assert (statuses[0], statuses[1] != 0) == (0, True)


def test_a_schedule_fires_tonights_code_on_two_nodes(fleet, tmp_path):
    gates, repository = Gates(tmp_path, 12), Repository(tmp_path / "kernels")
    repository.commit({"gated.py": "yesterday's"})
    sha = repository.commit(gates.spec()["files"])
    spec = {"benchmarks": ["gated.py"], "source": {"git": repository.url}, "confirm_seconds": 0}
    fleet.client.set_schedule("nightly", "@monthly", spec)
    fleet.wait_until_idle()
    assert all(map(fleet.is_healthy, ["postgres", "head", "server", "cpu-worker"]))
    dashboard = fleet.server.command.environ["WARPWATCH_DASHBOARD_URL"]
    wait_for(parse_address(dashboard.removeprefix("http://")).accepts_connections)
    assert httpx.get(f"{dashboard}/_stcore/health", trust_env=False, timeout=60).text == "ok"
    with fleet.connect(SERVICES["postgres"]["environment"]["POSTGRES_DB"]) as database:
        database.execute(
            "UPDATE schedules SET next_at = next_at - interval '32 days'"
        )  # It is due.
    job = wait_for(lambda: next(fleet.client.jobs(schedule="nightly"), None))
    fleet.client.remove_schedule("nightly")
    gates.assert_each_has_one_result(fleet.client, job["id"])
    assert fleet.client.job(job["id"])["commit"] == sha


def test_every_socket_is_on_loopback_and_ray_wants_its_token(fleet, tmp_path):
    fleet.wait_until_idle()
    addresses = set()
    for daemon in (fleet.head, fleet.server, *fleet.nodes.values()):
        for process in daemon.family():
            with suppress(psutil.NoSuchProcess):
                addresses |= {
                    end.ip for s in process.net_connections() for end in (s.laddr, s.raddr) if end
                }
                # It would report to Ray's makers.
                assert not any(
                    word.endswith("dashboard/dashboard.py") for word in process.cmdline()
                )
    assert addresses and all(
        ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses
    )
    address = fleet.server.command.environ["WARPWATCH_RAY"]
    with Daemon(
        tmp_path, "worker", "--head", address, "--gpus", "0", RAY_AUTH_TOKEN="wrong"
    ) as stranger:
        assert "token" in wait_for(lambda: stranger.events("cannot join; retrying"))[0]["reason"]


def test_a_node_that_dies_costs_no_cell_and_one_that_comes_gets_a_share(fleet, tmp_path):
    fleet.wait_until_idle()
    first = Gates(tmp_path, 8, shut=[1])
    job = fleet.client.submit(first.spec())["id"]
    node = fleet.node_of(first.reached(1))
    for process in node.family():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    node.process.wait()
    first.reached(1, times=2)
    first.open(1)
    first.assert_each_has_one_result(fleet.client, job)

    wait_for(lambda: next(fleet.client.workers(status="offline"), None))
    second = Gates(tmp_path, 8, shut=range(8))
    job = fleet.client.submit(second.spec())["id"]
    wait_for(lambda: any(map(second.tries, range(8))))
    node.start()
    wait_for(lambda: [w["job"] for w in fleet.client.workers(status="busy")] == [job, job])
    second.open(*range(8))
    second.assert_each_has_one_result(fleet.client, job)


def test_a_node_that_is_restarted_keeps_its_name_and_its_drain(fleet):
    fleet.wait_until_idle()
    fleet.client.drain("one")
    node = fleet.nodes["one"]
    for number in (signal.SIGTERM, signal.SIGKILL):
        starts = len(fleet.server.events("worker found"))
        assert node.stop(number) == (0 if number == signal.SIGTERM else -number)
        node.start()
        ready = wait_for(lambda: fleet.server.events("worker found")[starts:])  # noqa: B023
        assert ready[0]["worker"] == "one-cpu-0"
    expected = [("one", "drained"), ("two", "idle")]
    wait_for(lambda: [(w["node"], w["status"]) for w in fleet.client.workers()] == expected, 30)
    assert fleet.server.events("device fault") == []
    fleet.client.undrain("one")


def test_a_job_outlives_the_ray_head(fleet, tmp_path):
    gates = Gates(tmp_path, 8, shut=[1])
    job = fleet.client.submit(gates.spec())["id"]
    stuck = gates.reached(1)
    next(p for p in fleet.head.family() if p.name() == "gcs_server").kill()
    assert fleet.head.process.wait(60) == 3
    assert fleet.client.job(job)["status"] == "running"
    fleet.head.start()
    wait_for(lambda: not is_alive(stuck))
    gates.open(1)
    gates.assert_each_has_one_result(fleet.client, job)


def test_a_job_outlives_a_crash_of_postgresql(fleet, tmp_path):
    gates = Gates(tmp_path, 8, shut=[1])
    job = fleet.client.submit(gates.spec())["id"]
    gates.reached(1)
    fleet.postgres.crash()
    gates.open(1)
    assert not fleet.is_healthy("server")
    assert (
        "warpwatch_database_up 0" in httpx.get(f"{fleet.client.url}/metrics", trust_env=False).text
    )
    wait_for(lambda: fleet.server.events("database unreachable"))
    fleet.postgres.start()
    gates.assert_each_has_one_result(fleet.client, job)
    assert SECRETS["POSTGRES_PASSWORD"] not in fleet.server.log


NAPS = """
import os, time, warpwatch as ww

@ww.benchmark(modes=["eager"])
def naps():
    with open({tries!r}, "a") as file:
        file.write("x")
    if os.path.getsize({tries!r}) == {stuck_at}:
        time.sleep(900)
    return lambda: time.sleep({pause})
"""


@pytest.mark.long
def test_a_server_killed_during_reruns_confirms_the_regression_once_after_a_restart(
    fleet, tmp_path
):
    client, tries = fleet.client, tmp_path / "tries"
    stuck_at = 4  # After the baseline, the suspect and one re-run.

    def submit(pause):
        source = NAPS.format(tries=str(tries), stuck_at=stuck_at, pause=pause)
        spec = {"benchmarks": ["naps.py"], "files": {"naps.py": source}}
        return client.submit(spec, project="naps")["id"]

    client.set_threshold(100, project="naps")  # Beyond any host's noise.
    fleet.wait_until_idle()
    good = client.wait(submit(0.005), timeout=60)["id"]
    bad = submit(0.05)
    wait_for(lambda: tries.stat().st_size == stuck_at)
    assert client.job(bad)["note"] == "re-running 1 suspect cell"
    (stored,) = client.reruns(bad)
    dispatcher = fleet.server.child(DISPATCHER)
    fleet.server.stop(signal.SIGKILL)
    dispatcher.kill()
    fleet.server.start()

    job = client.wait(bad, timeout=120)
    assert (job["status"], job["verdict"], job["note"]) == ("done", "fail", None)
    (alert,) = client.alerts(project="naps")
    assert (alert["kind"], alert["confirmed"], alert["job"]) == ("regression", True, bad)
    reruns = list(client.reruns(bad))
    assert reruns[0] == stored
    assert alert["changes"][0]["reruns"] == [r["metrics"]["wall_time"]["value"] for r in reruns]
    assert client.compare(good, bad)["verdict"] == "fail"
    (digest,) = wait_for(lambda: [d for d in fleet.hook.received if "naps" in d["title"]])
    assert alert["summary"] in digest["message"]
    dashboard = fleet.server.command.environ["WARPWATCH_DASHBOARD_URL"]
    assert f"{dashboard}/alert?id={alert['id']}" in digest["message"].splitlines()
    remote = Command(tmp_path)
    remote.environ |= {
        "WARPWATCH_URL": client.url,
        "WARPWATCH_TOKEN": (fleet.server.home / "token").read_text(),
    }
    assert alert["summary"] in remote("jobs", "watch", bad, status=1).stdout


def test_a_second_server_stands_by_and_takes_over_from_a_dead_or_frozen_one(fleet, tmp_path):
    gates = Gates(tmp_path, 2, shut=[1])  # Too few to share, which would start the cell again.
    job = fleet.client.submit(gates.spec())["id"]
    gates.reached(1)
    standby = fleet.start_another_server()
    wait_for(lambda: standby.events("standing by"))
    assert standby.events("dispatching") == []
    dispatcher = fleet.server.child(DISPATCHER)
    fleet.server.stop(signal.SIGKILL)
    dispatcher.kill()
    gates.reached(1, times=2)

    fleet.server.start()
    frozen = standby.child(DISPATCHER)
    frozen.suspend()
    gates.reached(1, times=3)
    frozen.resume()
    wait_for(lambda: not is_alive(frozen))
    gates.open(1)
    gates.assert_each_has_one_result(fleet.client, job)
    fleet.wait_until_idle()
    standby.stop()  # Otherwise it would take over in the other tests.
